# rattler-build build --recipe packaging/conda --channel conda-forge
package:
  name: weft
  version: 0.1.0

source:
  path: ../..

build:
  number: 0
  skip: not linux
  script:
    - cmake -B build-conda ${CMAKE_ARGS}
    - cmake --build build-conda --parallel ${CPU_COUNT}
    - cmake --install build-conda --prefix ${PREFIX}
  dynamic_linking:
    # Weft's own stand in for these.
    missing_dso_allowlist: ["*libibverbs.so.1", "*librdmacm.so.1"]

requirements:
  build:
    - ${{ compiler("c") }}
    - ${{ compiler("cxx") }}
    - sysroot_${{ target_platform }} 2.28.*
    - cmake >=3.21
    - make
  host:
    - cli11
    - fmt
    - libdeflate
    - nlohmann_json
    - rdma-core >=39
  ignore_run_exports:
    from_package: [fmt, rdma-core]

tests:
  - script:
      - weft doctor --wire local
      - weft run -- ibv_devices | grep weft0
    requirements:
      run: [rdma-core]

about:
  summary: An RDMA adapter in software, as a drop-in libibverbs and librdmacm
  license: MIT
  license_file: LICENSE
