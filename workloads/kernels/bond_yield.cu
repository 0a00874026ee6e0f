// The yield to maturity of bonds with annual coupons, of which the next is part of a year away.

extern "C" __global__ void solve(const double *prices, const double *coupons, const double *years, double *yields, int n) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    const int payments = (int)ceil(years[i]);
    const double first = years[i] - (payments - 1), coupon = coupons[i];
    double yield = 0.04;
    for (int iteration = 0; iteration < 30; iteration++) {
        const double factor = 1 / (1 + yield);
        double discount = exp(-first * log1p(yield)), value = 0, slope = 0;
        for (int k = 0; k < payments; k++, discount *= factor) {
            const double present = (k == payments - 1 ? coupon + 100 : coupon) * discount;
            value += present, slope -= (first + k) * present * factor;
        }
        const double step = (value - prices[i]) / slope;
        yield -= step;
        if (fabs(step) < 1e-8) break;
    }
    yields[i] = yield;
}

// The prices at the expected yields, by the annuity formula.
extern "C" __global__ void make_prices(const double *yields, const double *coupons, const double *years, double *prices, int n) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) prices[i] = (100 + coupons[i] * (pow(1 + yields[i], ceil(years[i])) - 1) / yields[i]) / pow(1 + yields[i], years[i]);
}
