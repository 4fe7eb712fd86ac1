# Read by DuckDB's build, through extension_config.cmake. cargo does the work, and knows when there is none.
if(NOT COMMAND duckdb_extension_load)
  message(FATAL_ERROR "Run make to build the extension alone, or see CONTRIBUTING.md to build it inside DuckDB.")
endif()

find_package(Python3 3.10 REQUIRED COMPONENTS Interpreter)

set(arguments "--profile=$<IF:$<CONFIG:Debug>,debug,release>")
if(DUCKDB_EXPLICIT_PLATFORM)
  list(APPEND arguments "--platform=${DUCKDB_EXPLICIT_PLATFORM}")
endif()

add_custom_target(lake_compactor_loadable_extension ALL
  COMMAND Python3::Interpreter "${CMAKE_CURRENT_SOURCE_DIR}/scripts/build_extension.py" ${arguments}
          "${CMAKE_CURRENT_BINARY_DIR}/lake_compactor.duckdb_extension"
  USES_TERMINAL VERBATIM)

if(TARGET duckdb_local_extension_repo)
  add_dependencies(duckdb_local_extension_repo lake_compactor_loadable_extension)
endif()
