.machine 1
.kernel vector_add(.u64 a, .u64 b, .u64 c, .u32 n)
{
    mov.u32 r0, %tid.x;
    mov.u32 r1, %ctaid.x;
    mad.lo.s32 r0, r1, %ntid.x, r0;     // i = block * block size + thread
    setp.ge.u32 p0, r0, n;
    @p0 exit;                           // lanes past the end stop here
    mad.wide.u32 r2:3, r0, 4, a;        // &a[i]
    mad.wide.u32 r4:5, r0, 4, b;
    ld.global.f32 r6, [r2:3];
    ld.global.f32 r7, [r4:5];           // both loads are in flight
    mad.wide.u32 r2:3, r0, 4, c;
    add.f32 r6, r6, r7;                 // waits for them
    st.global.f32 [r2:3], r6;
    exit;
}
