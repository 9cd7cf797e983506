#include "funcdata.h"
#include "go_asm.h"
#include "textflag.h"

// C enters by a jump to the start of serve, with the stack as it was when Go first called that.
// Neither way has a call without its return, which would upset the processor's prediction of returns.
TEXT ·serve(SB), NOSPLIT, $16-8
	NO_LOCAL_POINTERS
	MOVQ d+0(FP), DI
	CMPQ door_serve(DI), $0
	JEQ  leave

	MOVQ door_g(DI), R14
	MOVQ TLS, CX
	MOVQ R14, 0(CX)(TLS*1)
	CALL runtime·exitsyscall(SB)
	MOVQ d+0(FP), DI
	MOVQ DI, 0(SP)
	CALL ·pass(SB)
	CMPB 8(SP), $0
	JNE  leave
	RET

leave:
	CALL runtime·entersyscall(SB)
	MOVQ d+0(FP), DI
	LEAQ ·serve(SB), AX
	MOVQ AX, door_serve(DI)

	// The stack may have moved during the call, but does not in a system call.
	LEAQ 8(BP), AX
	MOVQ AX, door_sp(DI)
	MOVQ 0(BP), AX
	MOVQ AX, door_bp(DI)
	MOVQ TLS, CX
	MOVQ 0(CX)(TLS*1), AX
	MOVQ AX, door_g(DI)
	MOVQ $0, 0(CX)(TLS*1)
	MOVQ door_leave(DI), AX
	JMP  AX
