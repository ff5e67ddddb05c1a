# The black-box suite.

file(GLOB sources CONFIGURE_DEPENDS harness/*.cpp)
add_library(verbs_harness OBJECT ${sources})
weft_test_code(verbs_harness)
target_include_directories(verbs_harness INTERFACE .)
target_link_libraries(verbs_harness PUBLIC GTest::gtest ${WEFT_SYSTEM_RDMACM} ${WEFT_SYSTEM_IBVERBS})

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
weft_test_program(verbs_test ${sources})
target_link_libraries(verbs_test PRIVATE verbs_harness)

# Only the byte patterns are hot.
set_source_files_properties(harness/buffer.cpp PROPERTIES COMPILE_OPTIONS -O2
                            SKIP_PRECOMPILE_HEADERS ON)

set(left_out "")
if(WEFT_SANITIZE)
  list(APPEND left_out "Huge.*") # the shadow memory of 1 GiB buffers is too costly
  list(APPEND left_out "AtFork.ChildWorksWhatever*") # a fork may copy their allocators' locks taken
  list(APPEND left_out "LastThread.*") # they lose track of a main thread that ends first
  list(APPEND left_out "PausedOnOneHost.*") # thousands of connections are too costly
  list(APPEND left_out "PinnedHeap.*") # a sanitizer brings its own heap
endif()
if(WEFT_SANITIZE MATCHES thread)
  list(APPEND left_out "Fork.ChildOpens*" "Fork.ChildMakes*") # TSan allows no thread after a fork
  list(APPEND left_out "AtFork.Child*") # likewise
  list(APPEND left_out "Landing.*" "Reading.*" "IwarpTrickle.*") # they race on purpose
endif()

execute_process(COMMAND id -u OUTPUT_VARIABLE uid OUTPUT_STRIP_TRAILING_WHITESPACE)
if(NOT uid EQUAL 0)
  list(APPEND left_out "Setuid.*")
  message(STATUS "Not root: the verbs suite will not change users, or meet a peer of another user")
endif()

function(verbs_run test only without)
  list(JOIN only ":" only)
  list(JOIN without ":" without)
  add_test(NAME ${test}
    COMMAND ${on_a_lab_host} ${path_RUN} --
            $<TARGET_FILE:verbs_test> --gtest_brief=1 --gtest_filter=${only}-${without} ${path_FLAGS}
    ${ARGN})
  set_tests_properties(${test} PROPERTIES TIMEOUT 900)
endfunction()

# Runs the whole suite once, in a network of its own: RUN gives options of `weft run`, FLAGS those
# of verbs_test, and WITHOUT the cases that do not apply, as GoogleTest patterns. BRIEF names the
# cases that set a secondary path apart; the rest then run only in the configuration Full.
# With ONLY in its place they never do.
function(verbs_path name)
  cmake_parse_arguments(PARSE_ARGV 1 path "" "" "RUN;FLAGS;WITHOUT;BRIEF;ONLY")
  list(APPEND path_WITHOUT ${left_out})
  if(NOT name MATCHES iwarp)
    list(APPEND path_WITHOUT Iwarp*)
  endif()
  if(NOT name MATCHES roce)
    list(APPEND path_WITHOUT Keeper*)
  endif()
  if(NOT name MATCHES devices)
    list(APPEND path_WITHOUT Devices.*)
  endif()
  if(NOT name STREQUAL share-pages)
    list(APPEND path_WITHOUT SharedPages.*)
  endif()
  if(path_ONLY)
    verbs_run(verbs.${name} "${path_ONLY}" "${path_WITHOUT}")
  elseif(path_BRIEF)
    verbs_run(verbs.${name} "${path_BRIEF}" "${path_WITHOUT}")
    verbs_run(full-verbs.${name} "*" "${path_WITHOUT}" CONFIGURATIONS Full)
  else()
    verbs_run(verbs.${name} "*" "${path_WITHOUT}")
  endif()
endfunction()

verbs_path(default)
verbs_path(share-pages RUN --share-pages WITHOUT Huge.*
           BRIEF SharedPages.* OneSided.* Revoke.* Region.*)
verbs_path(seccomp FLAGS --forbid-process-vm BRIEF OneSided.* Revoke.* OnDemand.* PinnedBlock.*)

# A device that is tied to its interface cannot resolve the loopback address that this NoAnswer case
# takes for a wrong GID. Devices.* use another device's.
verbs_path(devices RUN --nics 2 WITHOUT Huge.* NoAnswer.FromAWrongGidOrLid
           BRIEF Devices.* OneSided.* RcSend.*)

set(on_wires "")
if(WEFT_SANITIZE MATCHES thread)
  set(on_wires BRIEF *Thread* Cancel.* Channel.* RandomTraffic.* CmConnect.* CmDisconnect.* Iwarp*
               KeeperLife.*)
endif()
verbs_path(roce RUN --wire roce FLAGS --address=10.77.0.1 --address6=fd77::1 WITHOUT *OnOneHost.*
           ${on_wires})

include(not_on_iwarp.cmake)
verbs_path(iwarp RUN --wire iwarp WITHOUT ${not_on_iwarp} ${on_wires})

# The other paths reach little code that those do not, and sanitizers are slow.
if(WEFT_SANITIZE)
  return()
endif()

verbs_path(rings-only RUN --rings-only BRIEF OneSided.* RcSend.* RandomTraffic.*)
verbs_path(iwarp-crc RUN --wire iwarp --mpa-crc FLAGS --address=10.77.0.1
           WITHOUT ${not_on_iwarp} Huge.* BRIEF Iwarp* OneSided.* RcSend.*)
verbs_path(infiniband RUN --link infiniband
           BRIEF Device.* QpState.* Mistake.* Ud.* Multicast.* CmConnect.*)
verbs_path(devices-infiniband RUN --nics 2 --link infiniband ONLY Devices.*)
verbs_path(devices-roce RUN --nics 2 --wire roce ONLY Devices.*)
# GID 4 is the first after the four that stand for the IPv4 address. Three cases name an IPv4
# wildcard or group.
verbs_path(roce-ipv6 RUN --wire roce FLAGS --gid-index=4 --address=fd77::1 --address6=fd77::1
           WITHOUT *OnOneHost.* Huge.* CmBind.TheWildcardAndA* CmConnect.ReachesAWildcardListener
                   CmDatagram.ReachesAGroupThatWasJoined
           BRIEF RcSend.* Ud.* Multicast.* CmConnect.* CmKilled.* KeeperOfDead.*)

if(uid EQUAL 0)
  verbs_path(other-user FLAGS --peer-uid=65534 BRIEF OneSided.* RcSend.* CmConnect.* Undumpable.*)
endif()
