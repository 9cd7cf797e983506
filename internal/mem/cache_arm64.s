#include "textflag.h"

TEXT ·PrefetchInOrder(SB), NOSPLIT, $0-16
	MOVD read+0(FP), R0
	MOVD write+8(FP), R1
	ISB  $15
	PRFM (R0), PLDL1KEEP
	PRFM (R1), PSTL1KEEP
	RET

TEXT ·Fence(SB), NOSPLIT, $0-0
	DMB $0xb // ISH
	RET

TEXT ·LoadFence(SB), NOSPLIT, $0-0
	DMB $0x9 // ISHLD
	RET

TEXT ·prefetchWrite(SB), NOSPLIT, $0-16
	MOVD p+0(FP), R0
	MOVD n+8(FP), R1

line:
	PRFM (R0), PSTL1KEEP
	ADD  $64, R0
	SUBS $64, R1
	BGT  line
	RET

TEXT ·prefetchRead(SB), NOSPLIT, $0-16
	MOVD p+0(FP), R0
	MOVD n+8(FP), R1

line:
	PRFM (R0), PLDL1KEEP
	ADD  $64, R0
	SUBS $64, R1
	BGT  line
	RET
