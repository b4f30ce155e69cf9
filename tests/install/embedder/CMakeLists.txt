cmake_minimum_required(VERSION 3.22)
project(embedder CXX)

add_subdirectory(../../.. ferrule)
add_executable(embedder main.cpp)
target_link_libraries(embedder PRIVATE ferrule::ferrule)
