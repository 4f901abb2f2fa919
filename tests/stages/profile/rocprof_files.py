"""Files written to the formats in AMD's documentation, with invented numbers. None is recorded output."""

TILED = '"void tiled<1>(float const*, float*)"'
KERNEL_TRACE = f"""\
"Kind","Agent_Id","Queue_Id","Stream_Id","Thread_Id","Dispatch_Id","Kernel_Id","Kernel_Name","Correlation_Id",\
"Start_Timestamp","End_Timestamp","LDS_Block_Size","Scratch_Size","VGPR_Count","Accum_VGPR_Count","SGPR_Count",\
"Workgroup_Size_X","Workgroup_Size_Y","Workgroup_Size_Z","Grid_Size_X","Grid_Size_Y","Grid_Size_Z"
"KERNEL_DISPATCH","Agent 2",1,0,70,3,16,{TILED},9,91551401624900001,91551401625000004,4608,0,12,4,16,32,8,1,4096,1024,1
"KERNEL_DISPATCH","Agent 2",1,0,70,1,3,"__amd_rocclr_fillBufferAligned",7,100,200,0,0,12,4,32,256,1,1,256,1,1
"KERNEL_DISPATCH","Agent 2",1,0,70,2,16,{TILED},8,91551401624400001,91551401624600002,4608,0,12,4,16,32,8,1,4096,1024,1
"""
COUNTERS = f"""\
"Correlation_Id","Dispatch_Id","Agent_Id","Queue_Id","Process_Id","Thread_Id","Grid_Size","Kernel_Id","Kernel_Name",\
"Workgroup_Size","LDS_Block_Size","Scratch_Size","VGPR_Count","SGPR_Count","Counter_Name","Counter_Value"
2,2,1,1,70,70,4194304,16,{TILED},256,4608,0,12,16,"FETCH_SIZE",65536.500000
2,2,1,1,70,70,4194304,16,{TILED},256,4608,0,12,16,"LDSBankConflict",1.25000000e+00
3,3,1,1,70,70,4194304,16,{TILED},256,4608,0,12,16,"FETCH_SIZE",65000.000000
3,3,1,1,70,70,4194304,16,{TILED},256,4608,0,12,16,"LDSBankConflict",0.00000000e+00
"""
KERNEL_STATS = f"""\
"Name","Calls","TotalDurationNs","AverageNs","Percentage","MinNs","MaxNs","StdDev"
{TILED},2,300004,150002.000000,100.00,100003,200001,70709.263904
"""
API_TRACE = """\
"Domain","Function","Process_Id","Thread_Id","Correlation_Id","Start_Timestamp","End_Timestamp"
"HIP_RUNTIME_API","hipMalloc",70,70,1,1000,1400
"HIP_RUNTIME_API","hipLaunchKernel",70,70,2,2000,2050
"HIP_RUNTIME_API","hipMalloc",70,70,3,3000,3200
"""

_OLDER_HEADINGS = (
    "Index,KernelName,gpu-id,queue-id,queue-index,pid,tid,grd,wgr,lds,scr,arch_vgpr,accum_vgpr,sgpr,wave_size,sig,obj"
)
_OLDER_ROW = '0,"void tiled<1>(float const*, float*) [clone .kd]",1,0,0,70,70,4194304,256,4608,0,12,4,16,64,0x0,0x7f00'
OLDER_TRACE = f"{_OLDER_HEADINGS},DispatchNs,BeginNs,EndNs,CompleteNs\n{_OLDER_ROW},900,1000,201001,300000\n"
OLDER_COUNTERS = f"{_OLDER_HEADINGS},LDSBankConflict\n{_OLDER_ROW},1.2500000000\n"
OLDER_API_STATS = '"Name","Calls","TotalDurationNs","AverageNs","Percentage"\n"hipMalloc",2,600,300,92.3\n'
