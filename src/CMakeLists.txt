weft_room(base)
target_compile_definitions(weft_base PUBLIC WEFT_VERSION="${PROJECT_VERSION}")
