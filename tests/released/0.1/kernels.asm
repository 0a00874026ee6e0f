.machine 1
.file 0 "kernels.cu"

.kernel scale(.u64 in, .u64 out, .f32 factor, .u32 stride)
{
    .registers 10
    .loc 0 2
    ld.const0.b32 r1, [0x28];                                // 2: unsigned i = (blockIdx.x * blockDim.x + threadIdx.x) * stride;
    mov.b32 r0, %tid.x;
    mov.b32 r7, %ctaid.x;
    .loc 0 3
    ld.const0.b64 r2:3, [0x210];                             // 3: out[i] = factor * in[i];
    .loc 0 2
    mov.b32 ur24, %ntid.x;                                   // 2: unsigned i = (blockIdx.x * blockDim.x + threadIdx.x) * stride;
    .loc 0 3
    ld.const0.b64 r4:5, [0x218];                             // 3: out[i] = factor * in[i];
    .loc 0 2
    mov.b64 ur20:21, c[0][0x220];                            // 2: unsigned i = (blockIdx.x * blockDim.x + threadIdx.x) * stride;
    .loc 0 3
    mov.b64 ur22:23, c[0][0x208];                            // 3: out[i] = factor * in[i];
    .loc 0 2
    mad.lo.s32 r0, r7, ur24, r0;                             // 2: unsigned i = (blockIdx.x * blockDim.x + threadIdx.x) * stride;
    mul.lo.s32 r7, r0, ur21;
    .loc 0 3
    mad.wide.u32 r2:3, r7, 4, r2:3;                          // 3: out[i] = factor * in[i];
    mad.wide.u32 r4:5, r7, 4, r4:5;
    ld.global.b32 r0, [r2:3];
    mul.f32 r0, r0, ur20;
    st.global.b32 [r4:5], r0;
    exit;
}

.kernel wait(.u64 flag)
{
    .registers 6
    .loc 0 7
    ld.const0.b32 r1, [0x28];                                // 7: while (*flag == 0) {}
    ld.const0.b64 r2:3, [0x210];
    mov.b64 ur20:21, c[0][0x208];
L3:
    ld.global.sys.b32 r0, [r2:3]; .intent volatile
    setp.eq.u32 p0, r0, 0;
    @p0 bra L3;
    exit;
}

.kernel mark_block(.u64 out)
{
    .registers 8
    ld.const0.b32 r1, [0x28];                                // 55: mov.u32 %block, %ctaid.x;
    mov.b32 ur22, %ctaid.x;
    ld.const0.b64 r2:3, [0x210];                             // 56: mad.wide.u32 %out, %block, 4, %out;
    mov.b32 r5, 4;
    mad.lo.s32 r0, 0, 0, 1;                                  // 57: add.u32 %block, %block, 1;
    mov.b64 ur20:21, c[0][0x208];                            // 59: ret;
    add3.s32 r0, ur22, r0;                                   // 57: add.u32 %block, %block, 1;
    mad.wide.u32 r2:3, ur22, r5, r2:3;                       // 56: mad.wide.u32 %out, %block, 4, %out;
    st.global.b32 [r2:3], r0;                                // 58: st.global.u32 [%out], %block;
    exit;                                                    // 59: ret;
}
