"""Deals the chunks of a kernel, or the trips of a loop, out to threads."""

from adcompiler._compiler.backends.llvm import machine, settings, threads
from adcompiler._compiler.backends.llvm.codegen.frame import OUT_OF_MEMORY
from adcompiler._compiler.backends.llvm.runtime.polling import FINISHED

MOST_CHUNKS = 64
# A few microseconds' worth. More would leave the kernels between shared products to one thread.
_WORK_PER_CHUNK = 150 * machine.vector_bits()
LEAST_SHARED_WORK = 2 * _WORK_PER_CHUNK
_LEAST_SHARED_NANOSECONDS, _LEAST_CHUNK_NANOSECONDS = 10_000, 2_000


def module_text() -> str:
    return _KERNELS + _tasks()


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
