"""The LLVM text of the routines that every program shares: memory, the GIL, and interruption.

Each takes the call's context first. A slot is an allocation that only grows, and holds one array
or stack at a time. A call borrows a table of slots from a pool, so a warm call allocates nothing.
A call counts its work against a budget. When that is spent it polls: it gives up the GIL, and now
and then takes it back to run signal handlers.
"""

from adcompiler import _platform
from adcompiler._compiler.backends.llvm import machine, settings

MOST_CHUNKS = 64
# Work is counted roughly in scalar instructions, or in elements times operations for kernels.
WORK_BETWEEN_POLLS = 1 << 18
# A few microseconds' worth. More would leave the kernels between shared products to one thread.
_WORK_PER_CHUNK = 150 * machine.vector_bits()
LEAST_SHARED_WORK = 2 * _WORK_PER_CHUNK
_SIGNAL_NANOSECONDS = 50_000_000
_HUGE_PAGES_FROM = 4 << 20
_GUARD = 0xA5
_UNOPTIMISED = "noinline optnone nounwind"  # compiles several times faster


def module_text() -> str:
    return "\n".join([_platform.system_text(), _DECLARATIONS, _TIME, _slots(), _pool(), _KERNELS])


_DECLARATIONS = """
%Context = type { ptr, ptr, i64, i64, i64 } ; saved thread, table, budget, last poll, damaged
%Table = type { ptr, i64, i64, [0 x %Slot] } ; next in the pool, slots, bytes
%Slot = type { ptr, i64 }                    ; data, capacity

@pool = internal global ptr null
@held = internal global i64 0
@locked = internal global i64 0
@PyExc_SystemError = external global ptr
@damage = private constant [40 x i8] c"compiled code wrote outside of a buffer\\00"

declare ptr @realloc(ptr, i64)
declare ptr @memmove(ptr, ptr, i64)
declare ptr @memset(ptr, i32, i64)
declare ptr @PyEval_SaveThread()
declare void @PyEval_RestoreThread(ptr)
declare i32 @PyErr_CheckSignals()
declare void @PyErr_SetString(ptr, ptr)
declare i64 @llvm.umax.i64(i64, i64)
declare i64 @llvm.umin.i64(i64, i64)
declare i64 @llvm.uadd.sat.i64(i64, i64)
"""

_TIME = f"""
define void @ad_take_gil(ptr %context) nounwind {{
  %thread = load ptr, ptr %context
  %holds = icmp eq ptr %thread, null
  br i1 %holds, label %done, label %take
take:
  call void @PyEval_RestoreThread(ptr %thread)
  store ptr null, ptr %context
  br label %done
done:
  ret void
}}

; Gives up the GIL, and now and then runs signal handlers. Nonzero if one has raised.
define i32 @ad_poll(ptr %context) {_UNOPTIMISED} {{
  %now = call i64 @system.nanoseconds()
  %last.at = getelementptr %Context, ptr %context, i64 0, i32 3
  %last = load i64, ptr %last.at
  %since = sub i64 %now, %last
  %due = icmp sgt i64 %since, {_SIGNAL_NANOSECONDS}
  br i1 %due, label %look, label %release
look:
  store i64 %now, ptr %last.at
  call void @ad_take_gil(ptr %context)
  %status = call i32 @PyErr_CheckSignals()
  %raised = icmp ne i32 %status, 0
  br i1 %raised, label %stop, label %release
stop:
  ret i32 1
release:
  %thread = load ptr, ptr %context
  %holds = icmp eq ptr %thread, null
  br i1 %holds, label %give, label %done
give:
  %saved = call ptr @PyEval_SaveThread()
  store ptr %saved, ptr %context
  br label %done
done:
  ret i32 0
}}

define i32 @ad_count_work(ptr %context, i64 %work) nounwind {{
  %budget.at = getelementptr %Context, ptr %context, i64 0, i32 2
  %budget = load i64, ptr %budget.at
  %cost = call i64 @llvm.uadd.sat.i64(i64 %work, i64 50)
  %enough = icmp ult i64 %cost, %budget
  br i1 %enough, label %pay, label %poll
pay:
  %left = sub i64 %budget, %cost
  store i64 %left, ptr %budget.at
  ret i32 0
poll:
  store i64 {4 * WORK_BETWEEN_POLLS}, ptr %budget.at
  %raised = call i32 @ad_poll(ptr %context)
  ret i32 %raised
}}
"""

_KERNELS = f"""
; Runs a kernel on chunks of one axis, which depend on its size alone. Gives their number, or 0 if
; a signal handler has raised.
define i64 @ad_launch(ptr %context, ptr %parallel, ptr %kernel, ptr %operands, i64 %length,
                      i64 %granule, i64 %work) nounwind {{
  %status = call i32 @ad_count_work(ptr %context, i64 %work)
  %raised = icmp ne i32 %status, 0
  br i1 %raised, label %stop, label %plan
stop:
  ret i64 0
plan:
  %light = icmp ult i64 %work, {LEAST_SHARED_WORK}
  %short = icmp sle i64 %length, %granule
  %alone = or i1 %light, %short
  br i1 %alone, label %whole, label %split
whole:
  store i64 %length, ptr %operands
  call void %kernel(ptr %operands, i64 0)
  ret i64 1
split:
  %affordable = udiv i64 %work, {_WORK_PER_CHUNK}
  %even = and i64 %affordable, -2
  %wanted = call i64 @llvm.umin.i64(i64 %even, i64 {MOST_CHUNKS})
  %last = sub i64 %length, 1
  %round = mul i64 %wanted, %granule
  %full = udiv i64 %last, %round
  %granules = add i64 %full, 1
  %span = mul i64 %granules, %granule
  %others = udiv i64 %last, %span
  %count = add i64 %others, 1
  store i64 %span, ptr %operands
  call void %parallel(ptr %kernel, ptr %operands, i64 %count)
  ret i64 %count
}}
"""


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
define internal ptr @resize(ptr %context, ptr %slot, i64 %capacity, i64 %kept) {_UNOPTIMISED} {{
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

define internal void @empty(ptr %context, ptr %slot) {_UNOPTIMISED} {{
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

define internal void @inspect(ptr %context, ptr %slot) {_UNOPTIMISED} {{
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

; Room for `size` bytes after `top`. Gives the new place of `top`, or null.
define ptr @ad_extend(ptr %context, i64 %number, ptr %top, i64 %size) {_UNOPTIMISED} {{
  %slot = call ptr @slot(ptr %context, i64 %number)
  %start = load i64, ptr %slot
  %end = ptrtoint ptr %top to i64
  %used = sub i64 %end, %start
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

; The address of at least `count` slots, or null.
define ptr @ad_open(ptr %context, i64 %count) nounwind {{
entry:
  store %Context {{ptr null, ptr null, i64 {WORK_BETWEEN_POLLS}, i64 0, i64 0}}, ptr %context
  %table.at = getelementptr %Context, ptr %context, i64 0, i32 1
  call void @lock_pool()
  %pooled = load ptr, ptr @pool
  %none = icmp eq ptr %pooled, null
  br i1 %none, label %first, label %take
first:
  call void @unlock_pool()
  br label %grow
take:
  %next = load ptr, ptr %pooled
  store ptr %next, ptr @pool
  store ptr %pooled, ptr %table.at
  %count.at = getelementptr %Table, ptr %pooled, i64 0, i32 1
  %bytes.at = getelementptr %Table, ptr %pooled, i64 0, i32 2
  %present = load i64, ptr %count.at
  %bytes = load i64, ptr %bytes.at
  %held = load i64, ptr @held
  %rest = sub i64 %held, %bytes
  store i64 %rest, ptr @held
  call void @unlock_pool()
  %slots.size = mul i64 %present, 16
  %size.present = add i64 %slots.size, 24
  %enough = icmp sle i64 %count, %present
  br i1 %enough, label %done, label %grow
grow:
  %size.before = phi i64 [0, %first], [%size.present, %take]
  %wanted = mul i64 %count, 16
  %size = add i64 %wanted, 24
  %grown = call ptr @realloc(ptr %pooled, i64 %size)
  %failed = icmp eq ptr %grown, null
  br i1 %failed, label %fail, label %clear
fail:
  ret ptr null
clear:
  %added.at = getelementptr i8, ptr %grown, i64 %size.before
  %added = sub i64 %size, %size.before
  call ptr @memset(ptr %added.at, i32 0, i64 %added)
  %grown.count = getelementptr %Table, ptr %grown, i64 0, i32 1
  store i64 %count, ptr %grown.count
  store ptr %grown, ptr %table.at
  br label %done
done:
  %table = load ptr, ptr %table.at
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
  br i1 %none, label %done, label %begin
begin:
  %count.at = getelementptr %Table, ptr %table, i64 0, i32 1
  %bytes.at = getelementptr %Table, ptr %table, i64 0, i32 2
  %count = load i64, ptr %count.at
  call void @lock_pool()
  %held = load i64, ptr @held
  br label %weigh
weigh:
  %number = phi i64 [0, %begin], [%following, %trim]
  %bytes = load i64, ptr %bytes.at
  %total = add i64 %held, %bytes
  %heavy = icmp sgt i64 %total, {limit}
  %more = icmp slt i64 %number, %count
  %trims = and i1 %heavy, %more
  br i1 %trims, label %trim, label %return
trim:
  %slot = call ptr @slot(ptr %context, i64 %number)
  call void @empty(ptr %context, ptr %slot)
  %following = add i64 %number, 1
  br label %weigh
return:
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
