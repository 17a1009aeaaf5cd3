// C = A * transpose(B) in bfloat16, with a 128 x 128 tile of C for each workgroup of four waves.
//
// This is what the line table of gemm.s refers to. It is not compiled.

constexpr int TILE = 128, TILE_K = 64, PITCH = TILE_K + 8;

extern "C" __global__ __launch_bounds__(256)
void gemm_bf16(const bf16* a, const bf16* b, bf16* c, int n, int k) {
    __shared__ bf16 tile_a[TILE][PITCH], tile_b[TILE][PITCH];

    const int row = threadIdx.x / 2, column = threadIdx.x % 2 * 32;
    a += (blockIdx.y * TILE + row) * k + column;
    b += (blockIdx.x * TILE + row) * k + column;

    const int wave = __builtin_amdgcn_readfirstlane(threadIdx.x / 64);
    const int lane_row = threadIdx.x % 16, lane_group = threadIdx.x % 64 / 16;
    const int m0 = wave / 2 * 64 + lane_row, n0 = wave % 2 * 64;

    bf16x32 next_a, next_b;
    if (PREFETCH) next_a = load<bf16x32>(a), next_b = load<bf16x32>(b);
    floatx4 sum[4][4] = {};

    sqtt_marker_enter("k loop");
    for (int k0 = 0; k0 < k; k0 += TILE_K) {
        sqtt_marker_enter("load tile");
        if (!PREFETCH) {
            next_a = load<bf16x32>(a + k0);
            next_b = load<bf16x32>(b + k0);
        }
        __syncthreads();
        store(&tile_a[row][column], next_a);
        store(&tile_b[row][column], next_b);
        if (PREFETCH && k0 + TILE_K < k) {
            next_a = load<bf16x32>(a + k0 + TILE_K);
            next_b = load<bf16x32>(b + k0 + TILE_K);
        }
        __syncthreads();
        sqtt_marker_exit("load tile");

        sqtt_marker_enter("mma");
        for (int kk = lane_group * 8; kk < TILE_K; kk += 32) {
            bf16x8 part_a[4], part_b[4];
            for (int j = 0; j < 4; j++) part_b[j] = load<bf16x8>(&tile_b[n0 + lane_row + 16 * j][kk]);
            for (int i = 0; i < 4; i++) part_a[i] = load<bf16x8>(&tile_a[m0 + 16 * i][kk]);
            for (int i = 0; i < 4; i++)
                for (int j = 0; j < 4; j++)
                    sum[i][j] = mfma_f32_16x16x32_bf16(part_b[j], part_a[i], sum[i][j]);
        }
        sqtt_marker_exit("mma");
    }
    sqtt_marker_exit("k loop");

    sqtt_marker_enter("store tile");
    c += (blockIdx.y * TILE + m0) * n + blockIdx.x * TILE + n0 + lane_group * 4;
    for (int i = 0; i < 4; i++)
        for (int j = 0; j < 4; j++)
            store(c + 16 * i * n + 16 * j, to_bf16x4(sum[i][j]));
    sqtt_marker_exit("store tile");
}
