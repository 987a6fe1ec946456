"""What every stage uses: arrays, kernels, files, limits, threads and the plain parts of views."""
