; Multiplies tiles with and without block scales, and calls a function to add the products.
; Arguments: the input, the output, the number of tiles, the lanes that add a bias.

	.include "common.inc"

	begin_kernel scaled_wmma
	s_clause 0x1
	s_load_b128 s[4:7], s[0:1], 0x0
	s_load_b64 s[8:9], s[0:1], 0x10
	s_set_vgpr_msb 0
	v_lshlrev_b32 v1, 4, v0
	.irp i, 40, 42, 44, 46, 48, 50, 52, 54
	v_mov_b64 v[\i:\i+1], 0
	.endr
	s_delay_alu instid0(VALU_DEP_4)
	v_xor_b32 v2, 0x200, v1
	v_mov_b32 v3, v1
	s_wait_kmcnt 0x0
.Ltile:
	s_barrier_signal -1
	s_clause 0x1
	global_load_b128 v[8:11], v3, s[4:5]
	global_load_b64 v[4:5], v3, s[4:5] offset:2048
	s_wait_xcnt 0x0
	v_add_nc_u32 v3, 0x1000, v3
	s_barrier_wait -1
	s_wait_loadcnt 0x1
	ds_store_b128 v1, v[8:11]
	s_wait_dscnt 0x0
	s_barrier_signal -1
	s_barrier_wait -1
	ds_load_b128 v[24:27], v2
	ds_load_b128 v[28:31], v1
	s_sub_co_i32 s8, s8, 1
	s_wait_alu 0xfffe
	s_cmp_gt_i32 s8, 0
	s_wait_loadcnt_dscnt 0x0
	v_wmma_f32_16x16x32_bf16 v[40:47], v[8:15], v[24:31], v[40:47]
	v_wmma_scale_f32_16x16x128_f8f6f4 v[48:55], v[8:23], v[24:39], v[48:55], v4, v5
	s_cbranch_scc1 .Ltile

	s_bfm_b32 exec_lo, s9, 0                ; with no lanes, the load and the sum are skipped
	global_load_b32 v6, v1, s[6:7]
	s_wait_loadcnt 0x0
	v_add_f32 v40, v40, v6
	s_mov_b32 exec_lo, -1

	s_get_pc_i64 s[10:11]
.Lbase:
	s_add_co_u32 s10, s10, add_products - .Lbase
	s_add_co_ci_u32 s11, s11, 0
	s_swap_pc_i64 s[30:31], s[10:11]
	global_store_b64 v1, v[40:41], s[6:7]
	s_wait_storecnt 0x0
	s_endpgm
	end_function scaled_wmma

	begin_function add_products
	.rept 8
	v_nop
	.endr
	v_add_f32 v40, v40, v48
	v_add_f32 v41, v41, v49
	s_delay_alu instid0(VALU_DEP_2)
	v_rsq_f32 v40, v40
	s_set_pc_i64 s[30:31]
	end_function add_products

	describe_kernel scaled_wmma, 32, 128, 56, 32, 2048, ".amdhsa_wavefront_size32 1"
