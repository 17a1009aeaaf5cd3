; The root of a sum of squares, in waves of 64 lanes.
; Arguments: the input, the output, the number of rows, the lanes of a last partial row.

	.include "common.inc"

	begin_kernel row_norm
	s_clause 0x1
	s_load_dwordx4 s[4:7], s[0:1], 0x0
	s_load_dwordx2 s[8:9], s[0:1], 0x10
	v_lshlrev_b32 v1, 2, v0
	v_mov_b32 v2, 0
	v_mov_b32 v5, v1
	s_waitcnt lgkmcnt(0)
.Lrow:
	s_clause 0x1
	global_load_dword v3, v5, s[4:5]
	global_load_dword v4, v5, s[4:5] offset:1024
	v_add_nc_u32 v5, 0x800, v5
	s_sub_i32 s8, s8, 2
	s_cmp_gt_i32 s8, 0
	s_waitcnt vmcnt(1)
	v_fmac_f32 v2, v3, v3
	s_waitcnt vmcnt(0)
	v_fmac_f32 v2, v4, v4
	s_cbranch_scc1 .Lrow

	s_waitcnt_depctr 0xffe3
	s_bfm_b64 exec, s9, 0                   ; with no partial row, the load and the sum are skipped
	global_load_dword v3, v5, s[4:5]
	s_waitcnt vmcnt(0)
	v_fmac_f32 v2, v3, v3
	s_mov_b64 exec, -1

	ds_write_b32 v1, v2
	v_xor_b32 v5, 0x200, v1
	s_waitcnt lgkmcnt(0)
	s_barrier
	ds_read_b32 v3, v5
	s_getpc_b64 s[10:11]
.Lbase:
	s_add_u32 s10, s10, root_of_sum - .Lbase
	s_addc_u32 s11, s11, 0
	s_swappc_b64 s[30:31], s[10:11]
	global_store_dword v1, v2, s[6:7]
	s_waitcnt_vscnt null, 0x0
	s_endpgm
	end_function row_norm

	begin_function root_of_sum
	s_waitcnt vmcnt(0) lgkmcnt(0)
	v_add_f32 v2, v2, v3
	v_cmp_lt_f32 vcc, 0, v2
	v_sqrt_f32 v2, v2
	v_cndmask_b32 v2, 0, v2, vcc
	s_setpc_b64 s[30:31]
	end_function root_of_sum

	describe_kernel row_norm, 64, 256, 8, 32, 1024, ".amdhsa_wavefront_size32 0"
