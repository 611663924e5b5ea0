# The whole guest, in one boot sector. Each boot takes the first empty sector of its root disk, and four times
# a second writes a mark to that sector of every disk that it has. boots.py reads the marks.
#
# It drives the IDE controller itself. The BIOS would spin while Ceph holds a write back, and a dozen guests
# doing that would take the processor from the recovery.
        .code16
        .set MARK, 0x8000
        .set WRITES, MARK               # 4 bytes
        .set NONCE, MARK + 4            # 4 bytes that tell one boot from another
        .set DISKS, MARK + 8            # 1 byte
        .set NAMES, MARK + 16           # the guest's UUID in 16 bytes, and then the host's name
        .set SCRATCH, 0x9000
        .set ROOT, 0xe0
        .set DATA, 0xf0
        .set READ, 0x20
        .set WRITE, 0x30
        .set TICKS, 0x46c               # the BIOS clock, 18.2 a second

        xor %ax, %ax
        mov %ax, %ds
        mov %ax, %es
        mov %ax, %ss
        mov $0x7c00, %sp
        cld
        sti
        rdtsc
        mov %eax, NONCE

# QEMU's firmware items hold the UUID, and the SMBIOS vendor, which each host sets to "lab:" and its name.
        mov $NAMES, %di
        mov $2, %bx
        call item
        mov $16, %cx
        rep insb
        mov $0x1f, %bx
search: inc %bx
        call item
        mov $512, %cx
1:      shl $8, %eax
        in %dx, %al
        cmp $0x6c61623a, %eax           # "lab:"
        loopne 1b
        jne search
        mov $96, %cx
        rep insb

        mov $DATA, %al                  # a disk that is not there has a status of zero
        mov $0x1f6, %dx
        out %al, %dx
        call ready
        cmp $1, %al
        mov $2, %al
        sbb $0, %al
        mov %al, DISKS

claim:  incb sector
        mov $(READ << 8 | ROOT), %bx
        call command
        mov $SCRATCH, %di
        rep insw
        cmpl $0, SCRATCH
        jne claim

work:   incl WRITES
        mov $ROOT, %bl
        call write
        cmpb $2, DISKS
        jne rest
        mov $DATA, %bl
        call write
rest:   mov $1, %ah                     # Any key makes it power itself off, through the chipset.
        int $0x16
        jz 2f
        mov $0x604, %dx
        mov $0x2000, %ax
        out %ax, %dx
2:      mov TICKS, %bx
1:      hlt
        mov TICKS, %ax
        sub %bx, %ax
        cmp $4, %ax
        jb 1b
        jmp work

item:   mov $0x510, %dx                 # Select item BX, and leave its data port in DX.
        mov %bx, %ax
        out %ax, %dx
        inc %dx
        ret

write:  mov $WRITE, %bh
        call command
        mov $MARK, %si
        rep outsw
ready:  mov $0x1f7, %dx                 # Sleep until the disk is not busy, and leave its status in AL.
        in %dx, %al
        test $0x80, %al
        jz 1f
        hlt
        jmp ready
1:      ret

command:                                # Send BH to disk BL, and leave DX and CX set to move one sector.
        mov %bx, disk
        mov $registers, %si
        mov $0x1f2, %dx
1:      outsb
        inc %dx
        cmp $0x1f8, %dx
        jne 1b
        call ready
        mov $0x1f0, %dx
        mov $256, %cx
        ret

registers:
        .byte 1                         # how many sectors
sector: .byte 0, 0, 0
disk:   .byte 0, 0                      # and the command

        .org 510
        .word 0xaa55
