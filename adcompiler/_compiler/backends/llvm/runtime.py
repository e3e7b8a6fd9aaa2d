"""The LLVM text of the routines that every program shares: memory, the GIL, and interruption.

Each takes the call's context first. A slot is an allocation that only grows, and holds one array
or stack at a time. A call borrows a table of slots from a pool, so a warm call allocates nothing.
A call counts its work against a budget. When that is spent it polls: it gives up the GIL, and now
and then takes it back to run signal handlers.
"""

from adcompiler import _platform
from adcompiler._compiler.backends.llvm import (
    kept_tables,
    large_results,
    machine,
    settings,
    threads,
)
from adcompiler._compiler.backends.llvm.codegen.frame import OUT_OF_MEMORY, RAISED

MOST_CHUNKS = 64
# Work is counted roughly in scalar instructions, or in elements times operations for kernels.
WORK_BETWEEN_POLLS = 1 << 18
# A few microseconds' worth. More would leave the kernels between shared products to one thread.
_WORK_PER_CHUNK = 150 * machine.vector_bits()
LEAST_SHARED_WORK = 2 * _WORK_PER_CHUNK
FINISHED = -4  # the status of a task that has run all its trips
_LEAST_SHARED_NANOSECONDS, _LEAST_CHUNK_NANOSECONDS = 10_000, 2_000
_SIGNAL_NANOSECONDS = 50_000_000
_HUGE_PAGES_FROM = 4 << 20
_GUARD = 0xA5


def module_text() -> str:
    parts = _DECLARATIONS, _TIME, _slots(), _pool(), _KERNELS, _tasks(), large_results.module_text()
    return "\n".join([_platform.system_text(), *parts, kept_tables.MODULE_TEXT])


_DECLARATIONS = """
%Context = type { ptr, ptr, i64, i64, i64, ptr } ; thread, table, budget, last poll, damaged, team
; The status, the caller's context, the task, its words, its slots, and the start, stop and span.
%Team = type { i64, ptr, ptr, ptr, i64, i64, i64, i64 }
%Table = type { ptr, i64, i64, [0 x %Slot] } ; next in the pool, slots, bytes
%Slot = type { ptr, i64 }                    ; data, capacity

@pool = internal global ptr null
@held = internal global i64 0
@locked = internal global i64 0
@ad_memory_budget = external global i64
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
declare i64 @llvm.ssub.sat.i64(i64, i64)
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

define internal void @give_gil(ptr %context) nounwind {{
  %thread = load ptr, ptr %context
  %holds = icmp eq ptr %thread, null
  br i1 %holds, label %give, label %done
give:
  %saved = call ptr @PyEval_SaveThread()
  store ptr %saved, ptr %context
  br label %done
done:
  ret void
}}

; Gives up the GIL, and now and then runs signal handlers. Nonzero if one has raised, or if another
; thread of the team has failed. Only a team's caller has anything to do with Python.
define i32 @ad_poll(ptr %context) nounwind {{
  %team.at = getelementptr %Context, ptr %context, i64 0, i32 5
  %team = load ptr, ptr %team.at
  %alone = icmp eq ptr %team, null
  br i1 %alone, label %time, label %confer
confer:
  %outcome = load atomic i64, ptr %team monotonic, align 8
  %failed = icmp ne i64 %outcome, {FINISHED}
  br i1 %failed, label %stop, label %rank
rank:
  %caller.at = getelementptr %Team, ptr %team, i64 0, i32 1
  %caller = load ptr, ptr %caller.at
  %is_caller = icmp eq ptr %caller, %context
  br i1 %is_caller, label %time, label %done
time:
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
  br i1 %raised, label %raise, label %release
raise:
  br i1 %alone, label %stop, label %tell
tell:
  store atomic i64 {RAISED}, ptr %team monotonic, align 8
  br label %stop
stop:
  ret i32 1
release:
  call void @give_gil(ptr %context)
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


def _tasks() -> str:
    """A task takes a context, its slots, its words, and the start and the stop of its trips."""
    kept = -1 if settings.GUARD_BYTES else settings.POOL_BYTES // 64
    return f"""
@ad_thread_limit = external global i64
@helper_tables = internal global [{threads.MOST_THREADS} x ptr] zeroinitializer

; Runs all the trips of a loop. It times the first few, and shares the rest if that would pay.
define i64 @ad_share(ptr %context, ptr %parallel, ptr %task, ptr %words, i64 %slot_count,
                     i64 %start, i64 %stop, i64 %fewest) nounwind {{
entry:
  %team = alloca %Team
  %table.at = getelementptr %Context, ptr %context, i64 0, i32 1
  %table = load ptr, ptr %table.at
  %slots = getelementptr %Table, ptr %table, i64 0, i32 3
  %count = call i64 @llvm.ssub.sat.i64(i64 %stop, i64 %start)
  %threads = load atomic i64, ptr @ad_thread_limit monotonic, align 8
  ; With fewer trips than threads, the kernels inside a trip make better use of them.
  %least = call i64 @llvm.umax.i64(i64 %fewest, i64 %threads)
  %few = icmp slt i64 %count, %least
  %single = icmp eq i64 %threads, 1
  %plain = or i1 %few, %single
  br i1 %plain, label %serial, label %sample
sample:
  %share = lshr i64 %count, 8
  %sampled = add i64 %share, 1
  %next = add i64 %start, %sampled
  %before = call i64 @system.nanoseconds()
  %first = call i64 %task(ptr %context, ptr %slots, ptr %words, i64 %start, i64 %next)
  %after = call i64 @system.nanoseconds()
  %failed = icmp ne i64 %first, {FINISHED}
  br i1 %failed, label %fail, label %weigh
fail:
  ret i64 %first
weigh:
  %rest = sub i64 %count, %sampled
  %times = udiv i64 %rest, %sampled
  %taken = sub i64 %after, %before
  %expected = mul i64 %taken, %times
  %brief = icmp slt i64 %expected, {_LEAST_SHARED_NANOSECONDS}
  br i1 %brief, label %serial, label %deal
serial:
  %from = phi i64 [%start, %entry], [%next, %weigh]
  %status = call i64 %task(ptr %context, ptr %slots, ptr %words, i64 %from, i64 %stop)
  ret i64 %status
deal:
  %affordable = udiv i64 %expected, {_LEAST_CHUNK_NANOSECONDS}
  %most = mul i64 %threads, 32
  %wanted = call i64 @llvm.umin.i64(i64 %affordable, i64 %most)
  %last = sub i64 %rest, 1
  %shorter = udiv i64 %last, %wanted
  %span = add i64 %shorter, 1
  %others = udiv i64 %last, %span
  %chunks = add i64 %others, 1
  %t0 = insertvalue %Team poison, i64 {FINISHED}, 0
  %t1 = insertvalue %Team %t0, ptr %context, 1
  %t2 = insertvalue %Team %t1, ptr %task, 2
  %t3 = insertvalue %Team %t2, ptr %words, 3
  %t4 = insertvalue %Team %t3, i64 %slot_count, 4
  %t5 = insertvalue %Team %t4, i64 %next, 5
  %t6 = insertvalue %Team %t5, i64 %stop, 6
  %t7 = insertvalue %Team %t6, i64 %span, 7
  store %Team %t7, ptr %team
  %team.at = getelementptr %Context, ptr %context, i64 0, i32 5
  store ptr %team, ptr %team.at
  call void %parallel(ptr @run_chunk, ptr %team, i64 %chunks, ptr @watch)
  store ptr null, ptr %team.at
  %outcome = load i64, ptr %team
  ret i64 %outcome
}}

; While the caller waits, it still runs signal handlers. A ufunc's loop may need the GIL to warn.
define internal void @watch(ptr %team) nounwind {{
  %caller.at = getelementptr %Team, ptr %team, i64 0, i32 1
  %caller = load ptr, ptr %caller.at
  call i32 @ad_poll(ptr %caller)
  call void @give_gil(ptr %caller)
  ret void
}}

; Each helping thread has a table of its own, which keeps a little memory for the next loop.
define internal void @run_chunk(ptr %team, i64 %chunk, i64 %thread) nounwind {{
entry:
  %own = alloca %Context
  %outcome = load atomic i64, ptr %team monotonic, align 8
  %caller.at = getelementptr %Team, ptr %team, i64 0, i32 1
  %task.at = getelementptr %Team, ptr %team, i64 0, i32 2
  %words.at = getelementptr %Team, ptr %team, i64 0, i32 3
  %slot_count.at = getelementptr %Team, ptr %team, i64 0, i32 4
  %start.at = getelementptr %Team, ptr %team, i64 0, i32 5
  %stop.at = getelementptr %Team, ptr %team, i64 0, i32 6
  %span.at = getelementptr %Team, ptr %team, i64 0, i32 7
  %caller = load ptr, ptr %caller.at
  %task = load ptr, ptr %task.at
  %words = load ptr, ptr %words.at
  %slot_count = load i64, ptr %slot_count.at
  %start = load i64, ptr %start.at
  %stop = load i64, ptr %stop.at
  %span = load i64, ptr %span.at
  %kept.at = getelementptr ptr, ptr @helper_tables, i64 %thread
  %is_caller = icmp eq i64 %thread, 0
  %failed = icmp ne i64 %outcome, {FINISHED}
  br i1 %failed, label %done, label %rank
rank:
  br i1 %is_caller, label %run, label %equip
equip:
  %kept = load ptr, ptr %kept.at
  %wide = call ptr @widened(ptr %kept, i64 %slot_count)
  %lacking = icmp eq ptr %wide, null
  br i1 %lacking, label %report, label %join
join:
  store ptr null, ptr %kept.at ; the child of a fork must not find a table that was in use
  %c1 = insertvalue %Context zeroinitializer, ptr %wide, 1
  %c5 = insertvalue %Context %c1, ptr %team, 5
  store %Context %c5, ptr %own
  br label %run
run:
  %context = phi ptr [%caller, %rank], [%own, %join]
  %table.at = getelementptr %Context, ptr %context, i64 0, i32 1
  %table = load ptr, ptr %table.at
  %slots = getelementptr %Table, ptr %table, i64 0, i32 3
  %offset = mul i64 %chunk, %span
  %first = add i64 %start, %offset
  %left = sub i64 %stop, %first
  %length = call i64 @llvm.umin.i64(i64 %left, i64 %span)
  %end = add i64 %first, %length
  %result = call i64 %task(ptr %context, ptr %slots, ptr %words, i64 %first, i64 %end)
  br i1 %is_caller, label %judge, label %leave
leave:
  call i64 @trimmed(ptr %own, i64 {kept})
  store ptr %table, ptr %kept.at
  %damaged.at = getelementptr %Context, ptr %own, i64 0, i32 4
  %damaged = load i64, ptr %damaged.at
  %all_damage.at = getelementptr %Context, ptr %caller, i64 0, i32 4
  atomicrmw or ptr %all_damage.at, i64 %damaged monotonic
  br label %judge
judge:
  %finished = icmp eq i64 %result, {FINISHED}
  br i1 %finished, label %done, label %report
report:
  %status = phi i64 [{OUT_OF_MEMORY}, %equip], [%result, %judge]
  cmpxchg ptr %team, i64 {FINISHED}, i64 %status monotonic monotonic
  br label %done
done:
  ret void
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
