"""How many standard deviations each price lies from the mean of the window that ends with it, in Numba."""

import math

from numba import cuda, float32, int64
from numba.cuda.cudadrv.devicearray import DeviceNDArray
from to_ptx import numba_ptx


def z_scores(prices: DeviceNDArray, window: int, scores: DeviceNDArray) -> None:
    for i in range(cuda.grid(1), prices.size, cuda.gridsize(1)):
        if i < window - 1:
            scores[i] = math.nan
            continue
        mean = 0.0
        for k in range(window):
            mean += prices[i - k]
        mean /= window
        variance = 0.0
        for k in range(window):
            variance += (prices[i - k] - mean) ** 2
        scores[i] = (prices[i] - mean) / math.sqrt(variance / (window - 1))


if __name__ == "__main__":
    print(numba_ptx(z_scores, (float32[::1], int64, float32[::1])))
