"""The distance over the globe from each point to its nearest depot, in Numba."""

import math

from numba import cuda, float64
from numba.cuda.cudadrv.devicearray import DeviceNDArray
from to_ptx import numba_ptx

EARTH_RADIUS_KM = 6371.0


def nearest(points: DeviceNDArray, depots: DeviceNDArray, distances: DeviceNDArray) -> None:
    i = cuda.grid(1)
    if i < points.shape[0]:
        latitude, longitude = math.radians(points[i, 0]), math.radians(points[i, 1])
        best = math.inf
        for j in range(depots.shape[0]):
            depot_latitude, depot_longitude = math.radians(depots[j, 0]), math.radians(depots[j, 1])
            north = math.sin((depot_latitude - latitude) / 2) ** 2
            east = math.cos(latitude) * math.cos(depot_latitude) * math.sin((depot_longitude - longitude) / 2) ** 2
            best = min(best, 2 * EARTH_RADIUS_KM * math.asin(math.sqrt(north + east)))
        distances[i] = best


if __name__ == "__main__":
    print(numba_ptx(nearest, (float64[:, ::1], float64[:, ::1], float64[::1])))
