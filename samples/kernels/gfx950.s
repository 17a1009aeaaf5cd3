; Multiplies block-scaled 4-bit matrices, and calls a function to store the product.
; Arguments: the input, the output, the number of blocks.

	.include "common.inc"

	begin_kernel mxfp4_product
	s_load_dwordx4 s[4:7], s[0:1], 0x0
	s_load_dword s8, s[0:1], 0x10
	v_lshlrev_b32 v1, 6, v0
	v_mov_b64 v[16:17], 0
	v_mov_b64 v[18:19], 0
	v_mov_b64 v[20:21], 0
	v_mov_b64 v[22:23], 0
	s_waitcnt lgkmcnt(0)
.Lblock:
	global_load_dwordx4 v[4:7], v1, s[4:5]
	global_load_dwordx4 v[8:11], v1, s[4:5] offset:16
	global_load_dwordx4 v[12:15], v1, s[4:5] offset:32
	global_load_dwordx2 v[2:3], v1, s[4:5] offset:48
	v_add_u32 v1, 0x4000, v1
	s_sub_i32 s8, s8, 1
	s_cmp_gt_i32 s8, 0
	s_waitcnt vmcnt(0)
	v_mfma_scale_f32_16x16x128_f8f6f4 v[16:19], v[4:7], v[8:11], v[16:19], v2, v3 op_sel_hi:[0,0,0] cbsz:4 blgp:4
	v_mfma_scale_f32_16x16x128_f8f6f4 v[20:23], v[4:7], v[12:15], v[20:23], v2, v3 op_sel_hi:[0,0,0] cbsz:4 blgp:4
	s_cbranch_scc1 .Lblock
	s_getpc_b64 s[10:11]
.Lbase:
	s_add_u32 s10, s10, store_product - .Lbase
	s_addc_u32 s11, s11, 0
	s_swappc_b64 s[30:31], s[10:11]
	s_endpgm
	end_function mxfp4_product

	begin_function store_product
	v_lshlrev_b32 v1, 5, v0
	s_nop 1
	global_store_dwordx4 v1, v[16:19], s[6:7]
	global_store_dwordx4 v1, v[20:23], s[6:7] offset:16
	s_setpc_b64 s[30:31]
	end_function store_product

	describe_kernel mxfp4_product, 64, 256, 24, 32, 0, ".amdhsa_accum_offset 24"
