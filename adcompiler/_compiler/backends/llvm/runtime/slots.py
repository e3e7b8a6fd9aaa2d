"""The memory of a call.

A slot is an allocation that only grows, and holds one array or stack at a time. A call borrows a
table of slots from a pool, so a warm call allocates nothing.
"""

from adcompiler import _platform
from adcompiler._compiler.backends.llvm import settings
from adcompiler._compiler.backends.llvm.runtime.polling import WORK_BETWEEN_POLLS

_HUGE_PAGES_FROM = 4 << 20
_GUARD = 0xA5


def module_text() -> str:
    return _slots() + _pool()


def _slots() -> str:
    guarded = "true" if settings.GUARD_BYTES else "false"
    return f"""
define internal ptr @slot(ptr %context, i64 %number) alwaysinline nounwind {{
  %table.at = getelementptr %Context, ptr %context, i64 0, i32 1
  %table = load ptr, ptr %table.at
  %slot = getelementptr %Table, ptr %table, i64 0, i32 3, i64 %number
  ret ptr %slot
}}

; The data is aligned to 64 bytes. Before it are the address to free and 56 guard bytes, and after
; it 64 more. Gives null, and changes nothing that is kept, when out of memory.
define internal ptr @resize(ptr %context, ptr %slot, i64 %capacity, i64 %kept) nounwind {{
entry:
  %absurd = icmp ugt i64 %capacity, {2**48}
  br i1 %absurd, label %fail, label %begin
begin:
  %fresh = icmp eq i64 %kept, 0
  br i1 %fresh, label %drop, label %keep
drop:
  call void @empty(ptr %context, ptr %slot)
  br label %allocate
keep:
  call void @inspect(ptr %context, ptr %slot)
  %old = load ptr, ptr %slot
  %old.header = getelementptr i8, ptr %old, i64 -64
  %old.block = load ptr, ptr %old.header
  %old.data = ptrtoint ptr %old to i64
  %old.start = ptrtoint ptr %old.block to i64
  %old.offset = sub i64 %old.data, %old.start
  br label %allocate
allocate:
  %previous = phi ptr [null, %drop], [%old.block, %keep]
  %offset.before = phi i64 [0, %drop], [%old.offset, %keep]
  %size = add i64 %capacity, 192
  %block = call ptr @realloc(ptr %previous, i64 %size)
  %failed = icmp eq ptr %block, null
  br i1 %failed, label %fail, label %place
fail:
  ret ptr null
place:
  %start = ptrtoint ptr %block to i64
  %misalignment = and i64 %start, 63
  %offset = sub i64 128, %misalignment
  %data = getelementptr i8, ptr %block, i64 %offset
  %contents = getelementptr i8, ptr %block, i64 %offset.before
  %stays = icmp eq i64 %offset, %offset.before
  %moved = select i1 %stays, i64 0, i64 %kept
  call ptr @memmove(ptr %data, ptr %contents, i64 %moved)
  %header = getelementptr i8, ptr %data, i64 -64
  store ptr %block, ptr %header
  store ptr %data, ptr %slot
  call void @account(ptr %context, ptr %slot, i64 %capacity)
  %large = icmp uge i64 %capacity, {_HUGE_PAGES_FROM}
  br i1 %large, label %advise, label %mark
advise:
  %page = and i64 %start, -4096
  %pages = inttoptr i64 %page to ptr
  %lead = sub i64 %start, %page
  %extent = add i64 %size, %lead
  call void @system.prefer_huge_pages(ptr %pages, i64 %extent)
  br label %mark
mark:
  br i1 {guarded}, label %guard, label %done
guard:
  %before = getelementptr i8, ptr %data, i64 -56
  %after = getelementptr i8, ptr %data, i64 %capacity
  %unset = getelementptr i8, ptr %data, i64 %kept
  %unset.size = sub i64 %capacity, %kept
  call ptr @memset(ptr %before, i32 {_GUARD}, i64 56)
  call ptr @memset(ptr %after, i32 {_GUARD}, i64 64)
  call ptr @memset(ptr %unset, i32 255, i64 %unset.size)
  br label %done
done:
  ret ptr %data
}}

define internal void @account(ptr %context, ptr %slot, i64 %capacity) alwaysinline nounwind {{
  %table.at = getelementptr %Context, ptr %context, i64 0, i32 1
  %table = load ptr, ptr %table.at
  %bytes.at = getelementptr %Table, ptr %table, i64 0, i32 2
  %capacity.at = getelementptr %Slot, ptr %slot, i64 0, i32 1
  %bytes = load i64, ptr %bytes.at
  %before = load i64, ptr %capacity.at
  %change = sub i64 %capacity, %before
  %total = add i64 %bytes, %change
  store i64 %total, ptr %bytes.at
  store i64 %capacity, ptr %capacity.at
  ret void
}}

define internal void @empty(ptr %context, ptr %slot) nounwind {{
  %data = load ptr, ptr %slot
  %unused = icmp eq ptr %data, null
  br i1 %unused, label %done, label %free
free:
  call void @inspect(ptr %context, ptr %slot)
  %header = getelementptr i8, ptr %data, i64 -64
  %block = load ptr, ptr %header
  call void @free(ptr %block)
  store ptr null, ptr %slot
  call void @account(ptr %context, ptr %slot, i64 0)
  br label %done
done:
  ret void
}}

define internal void @inspect(ptr %context, ptr %slot) nounwind {{
  br i1 {guarded}, label %look, label %done
look:
  %data = load ptr, ptr %slot
  %capacity.at = getelementptr %Slot, ptr %slot, i64 0, i32 1
  %capacity = load i64, ptr %capacity.at
  %before.at = getelementptr i8, ptr %data, i64 -56
  %after.at = getelementptr i8, ptr %data, i64 %capacity
  %before = load i448, ptr %before.at, align 1
  %after = load i512, ptr %after.at, align 1
  %front = icmp eq i448 %before, u0x{f"{_GUARD:x}" * 56}
  %back = icmp eq i512 %after, u0x{f"{_GUARD:x}" * 64}
  %intact = and i1 %front, %back
  br i1 %intact, label %done, label %report
report:
  %damaged.at = getelementptr %Context, ptr %context, i64 0, i32 4
  store i64 1, ptr %damaged.at
  br label %done
done:
  ret void
}}

; Uninitialised memory, or null.
define ptr @ad_allocate(ptr %context, i64 %number, i64 %size) nounwind {{
  %slot = call ptr @slot(ptr %context, i64 %number)
  %capacity.at = getelementptr %Slot, ptr %slot, i64 0, i32 1
  %capacity = load i64, ptr %capacity.at
  %data = load ptr, ptr %slot
  %fits = icmp {"eq" if settings.GUARD_BYTES else "ule"} i64 %size, %capacity
  %exists = icmp ne ptr %data, null
  %serves = and i1 %fits, %exists
  br i1 %serves, label %done, label %grow
done:
  ret ptr %data
grow:
  %new = call ptr @resize(ptr %context, ptr %slot, i64 %size, i64 0)
  ret ptr %new
}}

; Room for `size` bytes after `top`. Gives the new place of `top`, or null. With a budget, it
; refuses a stack that has a real share in a table that is over it.
define ptr @ad_extend(ptr %context, i64 %number, ptr %top, i64 %size,
                      i64 %has_budget) nounwind {{
  %slot = call ptr @slot(ptr %context, i64 %number)
  %start = load i64, ptr %slot
  %end = ptrtoint ptr %top to i64
  %used = sub i64 %end, %start
  %table.at = getelementptr %Context, ptr %context, i64 0, i32 1
  %table = load ptr, ptr %table.at
  %bytes.at = getelementptr %Table, ptr %table, i64 0, i32 2
  %bytes = load i64, ptr %bytes.at
  %budget = load i64, ptr @ad_memory_budget
  %share = mul i64 %used, 64
  %blamed = call i64 @llvm.umin.i64(i64 %bytes, i64 %share)
  %charged = mul i64 %blamed, %has_budget
  %over = icmp ugt i64 %charged, %budget
  br i1 %over, label %refuse, label %grow
refuse:
  ret ptr null
grow:
  %half = lshr i64 %used, 1
  %step = call i64 @llvm.umax.i64(i64 %half, i64 {1 if settings.GUARD_BYTES else 4096})
  %more = call i64 @llvm.umax.i64(i64 %size, i64 %step)
  %capacity = call i64 @llvm.uadd.sat.i64(i64 %used, i64 %more)
  %data = call ptr @resize(ptr %context, ptr %slot, i64 %capacity, i64 %used)
  %failed = icmp eq ptr %data, null
  %moved = getelementptr i8, ptr %data, i64 %used
  %result = select i1 %failed, ptr null, ptr %moved
  ret ptr %result
}}

; Out of line, so that no access moves across it on the strength of an alias tag.
define void @ad_swap(ptr %context, i64 %first, i64 %second) nounwind {{
  %one.at = call ptr @slot(ptr %context, i64 %first)
  %other.at = call ptr @slot(ptr %context, i64 %second)
  %one = load %Slot, ptr %one.at
  %other = load %Slot, ptr %other.at
  store %Slot %other, ptr %one.at
  store %Slot %one, ptr %other.at
  ret void
}}
"""


def _pool() -> str:
    """The GIL guards the pool, or else a lock, which is held for a few instructions."""
    limit = -1 if settings.GUARD_BYTES else settings.POOL_BYTES
    return f"""
define internal void @lock_pool() alwaysinline nounwind {{
  br i1 {"true" if _platform.HAS_GIL else "false"}, label %done, label %try
try:
  %was_locked = atomicrmw xchg ptr @locked, i64 1 acquire
  %got = icmp eq i64 %was_locked, 0
  br i1 %got, label %done, label %wait
wait:
  call void @system.yield()
  br label %try
done:
  ret void
}}

define internal void @unlock_pool() alwaysinline nounwind {{
  store atomic i64 0, ptr @locked release, align 8
  ret void
}}

; A table, which may be null, with at least `count` slots. Null when out of memory.
define internal ptr @widened(ptr %table, i64 %count) nounwind {{
entry:
  %none = icmp eq ptr %table, null
  br i1 %none, label %grow, label %measure
measure:
  %count.at = getelementptr %Table, ptr %table, i64 0, i32 1
  %present = load i64, ptr %count.at
  %slots.size = mul i64 %present, 16
  %size.present = add i64 %slots.size, 24
  %enough = icmp sle i64 %count, %present
  br i1 %enough, label %same, label %grow
same:
  ret ptr %table
grow:
  %size.before = phi i64 [0, %entry], [%size.present, %measure]
  %wanted = mul i64 %count, 16
  %size = add i64 %wanted, 24
  %grown = call ptr @realloc(ptr %table, i64 %size)
  %failed = icmp eq ptr %grown, null
  br i1 %failed, label %done, label %clear
clear:
  %added.at = getelementptr i8, ptr %grown, i64 %size.before
  %added = sub i64 %size, %size.before
  call ptr @memset(ptr %added.at, i32 0, i64 %added)
  %grown.count = getelementptr %Table, ptr %grown, i64 0, i32 1
  store i64 %count, ptr %grown.count
  br label %done
done:
  ret ptr %grown
}}

; Empties slots until the table holds at most `most` bytes, and gives how many it then holds.
define internal i64 @trimmed(ptr %context, i64 %most) nounwind {{
entry:
  %table.at = getelementptr %Context, ptr %context, i64 0, i32 1
  %table = load ptr, ptr %table.at
  %count.at = getelementptr %Table, ptr %table, i64 0, i32 1
  %bytes.at = getelementptr %Table, ptr %table, i64 0, i32 2
  %count = load i64, ptr %count.at
  br label %weigh
weigh:
  %number = phi i64 [0, %entry], [%following, %trim]
  %bytes = load i64, ptr %bytes.at
  %heavy = icmp sgt i64 %bytes, %most
  %more = icmp slt i64 %number, %count
  %trims = and i1 %heavy, %more
  br i1 %trims, label %trim, label %done
trim:
  %slot = call ptr @slot(ptr %context, i64 %number)
  call void @empty(ptr %context, ptr %slot)
  %following = add i64 %number, 1
  br label %weigh
done:
  ret i64 %bytes
}}

; The address of at least `count` slots, or null.
define ptr @ad_open(ptr %context, i64 %count) nounwind {{
entry:
  store %Context {{ptr null, ptr null, i64 {WORK_BETWEEN_POLLS}, i64 0, i64 0, ptr null}},
    ptr %context
  %table.at = getelementptr %Context, ptr %context, i64 0, i32 1
  call void @lock_pool()
  %pooled = load ptr, ptr @pool
  %none = icmp eq ptr %pooled, null
  br i1 %none, label %widen, label %take
take:
  %next = load ptr, ptr %pooled
  store ptr %next, ptr @pool
  store ptr %pooled, ptr %table.at
  %bytes.at = getelementptr %Table, ptr %pooled, i64 0, i32 2
  %bytes = load i64, ptr %bytes.at
  %held = load i64, ptr @held
  %rest = sub i64 %held, %bytes
  store i64 %rest, ptr @held
  br label %widen
widen:
  call void @unlock_pool()
  %table = call ptr @widened(ptr %pooled, i64 %count)
  %failed = icmp eq ptr %table, null
  br i1 %failed, label %fail, label %done
fail:
  ret ptr null
done:
  store ptr %table, ptr %table.at
  %slots = getelementptr %Table, ptr %table, i64 0, i32 3
  ret ptr %slots
}}

; Takes the GIL, and returns the table with as much memory as the pool may still hold. Nonzero,
; with an exception set, if guard bytes were overwritten.
define i32 @ad_close(ptr %context) nounwind {{
entry:
  call void @ad_take_gil(ptr %context)
  %table.at = getelementptr %Context, ptr %context, i64 0, i32 1
  %table = load ptr, ptr %table.at
  %none = icmp eq ptr %table, null
  br i1 %none, label %done, label %return
return:
  call void @lock_pool()
  %held = load i64, ptr @held
  %room = sub i64 {limit}, %held
  %bytes = call i64 @trimmed(ptr %context, i64 %room)
  %total = add i64 %held, %bytes
  store i64 %total, ptr @held
  %next = load ptr, ptr @pool
  store ptr %next, ptr %table
  store ptr %table, ptr @pool
  call void @unlock_pool()
  %damaged.at = getelementptr %Context, ptr %context, i64 0, i32 4
  %damaged = load i64, ptr %damaged.at
  %intact = icmp eq i64 %damaged, 0
  br i1 %intact, label %done, label %raise
raise:
  %type = load ptr, ptr @PyExc_SystemError
  call void @PyErr_SetString(ptr %type, ptr @damage)
  ret i32 1
done:
  ret i32 0
}}

define i64 @ad_pooled_bytes() nounwind {{
  %held = load i64, ptr @held
  ret i64 %held
}}
"""
