foreach(script IN ITEMS opencv_frames.py pyopencl_solver.py)
  configure_file(${script} ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/helpers/${script} COPYONLY)
endforeach()

gpuvm_add_suite(programs FULL_ONLY DEPENDS gpuvm_cli gpuvm_bench gpuvm_mock_cuda TIMEOUT 600)
