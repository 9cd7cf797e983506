//go:build cgo

/* The switches between stacks that door.c needs. The offsets are those of struct door. */
#define C_STACK 0
#define SERVE 16
#define GO_SP 24
#define GO_BP 32

#define FUNCTION(name) .globl name; .hidden name; .type name, @function; .p2align 4; name:

/* Go preserves no register. */
#define SAVE_PROGRAM \
    push %rbx; push %rbp; push %r12; push %r13; push %r14; push %r15; \
    mov %rsp, C_STACK(%rdi)

    .text
FUNCTION(methane_door_enter)
    SAVE_PROGRAM
    mov GO_SP(%rdi), %rsp
    mov GO_BP(%rdi), %rbp
    jmp *SERVE(%rdi)

/* It returns when Go first leaves. The function that it calls returns when the door is closed, and
 * so ends the methane_door_enter that has closed it. */
FUNCTION(methane_door_start)
    SAVE_PROGRAM
    mov %rdx, %rsp
    mov %rdi, %rbx
    call *%rsi
    mov %rbx, %rdi
    jmp methane_door_leave

FUNCTION(methane_door_leave)
    mov C_STACK(%rdi), %rsp
    movq $0, C_STACK(%rdi)
    pop %r15; pop %r14; pop %r13; pop %r12; pop %rbp; pop %rbx
    ret

FUNCTION(methane_call_on)
    .cfi_startproc
    push %rbp
    .cfi_def_cfa_offset 16
    .cfi_offset %rbp, -16
    mov %rsp, %rbp
    .cfi_def_cfa_register %rbp
    and $-16, %rdx
    mov %rdx, %rsp
    call *%rsi
    leave
    .cfi_def_cfa %rsp, 8
    ret
    .cfi_endproc

    .section .note.GNU-stack, "", @progbits
