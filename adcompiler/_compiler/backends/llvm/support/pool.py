"""The thread pool behind `ad_parallel`, and each thread's scratch memory.

The indices that nobody has claimed are one word, `end << 32 | first`. The caller claims from the
front and workers from the back, so that from one call to the next a thread tends to meet the data
that it has in cache. A worker reads the job only after a claim, and the job cannot end before that
index is done, so the caller waits for claimed indices and never for a worker as such.
"""

from adcompiler import _platform

# Long enough to bridge the serial code between two kernels, short enough to leave BLAS its cores.
_SPIN_NANOSECONDS = 100_000
# How long a caller polls for the last indices before it naps between looks.
_POLL_NANOSECONDS = 2_000_000


def module_text(most_threads: int, scratch_bytes: int) -> str:
    parts = _common(most_threads), _worker(), _caller(), _scratch(scratch_bytes)
    return "\n".join([_platform.system_text(), *parts])


def _common(most_threads: int) -> str:
    return f"""
%Job = type {{ i64, ptr, ptr }}                        ; unclaimed indices, task, data
%Worker = type {{ [16 x i64], [16 x i64], i64, i64 }}  ; mutex, condition, asleep, number

@ad_thread_limit = external global i64
@job = internal global %Job zeroinitializer, align 128
@unfinished = internal global i64 0, align 128
@busy = internal global i64 0, align 128
@started = internal global i64 0
@workers = internal global [{most_threads} x %Worker] zeroinitializer, align 128

declare i64 @llvm.smin.i64(i64, i64)

; In the child of a fork, where the workers and any other caller are gone.
define void @ad_pool_forget() nounwind {{
  store i64 0, ptr @job
  store i64 0, ptr @started
  store i64 0, ptr @busy
  ret void
}}

; Whether the word became zero (or nonzero) in time. Yields now and then, in case the thread that
; is awaited needs this core.
define internal i1 @poll(ptr %word, i1 %for_zero, i64 %patience) nounwind {{
entry:
  %start = call i64 @system.nanoseconds()
  br label %look
look:
  %looks = phi i64 [1, %entry], [%next, %relax], [1, %yield]
  %value = load atomic i64, ptr %word acquire, align 8
  %is_zero = icmp eq i64 %value, 0
  %arrived = icmp eq i1 %is_zero, %for_zero
  br i1 %arrived, label %done, label %relax
relax:
  call void @system.pause()
  %next = add i64 %looks, 1
  %again = icmp ult i64 %looks, 256
  br i1 %again, label %look, label %yield
yield:
  call void @system.yield()
  %time = call i64 @system.nanoseconds()
  %waited = sub i64 %time, %start
  %patient = icmp slt i64 %waited, %patience
  br i1 %patient, label %look, label %done
done:
  ret i1 %arrived
}}

; Claim and run indices until none is left. The caller is number 0. False if the thread limit
; leaves this thread out.
define internal i1 @take_part(i64 %number) nounwind {{
entry:
  %is_caller = icmp eq i64 %number, 0
  %step = select i1 %is_caller, i64 1, i64 -4294967296
  br label %look
look:
  %range = load atomic i64, ptr @job acquire, align 8
  %limit = load atomic i64, ptr @ad_thread_limit monotonic, align 8
  %wanted = icmp slt i64 %number, %limit
  %any = icmp ne i64 %range, 0
  %go = and i1 %wanted, %any
  br i1 %go, label %claim, label %done
claim:
  %first = and i64 %range, 4294967295
  %end = lshr i64 %range, 32
  %last = sub i64 %end, 1
  %is_final = icmp eq i64 %first, %last
  %shrunk = add i64 %range, %step
  %rest = select i1 %is_final, i64 0, i64 %shrunk
  %outcome = cmpxchg ptr @job, i64 %range, i64 %rest acq_rel monotonic
  %claimed = extractvalue {{ i64, i1 }} %outcome, 1
  br i1 %claimed, label %run, label %look
run:
  %index = select i1 %is_caller, i64 %first, i64 %last
  %task = load ptr, ptr getelementptr (%Job, ptr @job, i32 0, i32 1)
  %data = load ptr, ptr getelementptr (%Job, ptr @job, i32 0, i32 2)
  call void %task(ptr %data, i64 %index, i64 %number)
  atomicrmw sub ptr @unfinished, i64 1 release
  br label %look
done:
  ret i1 %wanted
}}
"""


def _worker() -> str:
    return f"""
define internal ptr @work(ptr %worker) nounwind {{
entry:
  %condition = getelementptr %Worker, ptr %worker, i32 0, i32 1
  %asleep = getelementptr %Worker, ptr %worker, i32 0, i32 2
  %number_field = getelementptr %Worker, ptr %worker, i32 0, i32 3
  %number = load i64, ptr %number_field
  br label %help
help:
  %wanted = call i1 @take_part(i64 %number)
  br i1 %wanted, label %spin, label %sleep
spin:
  %arrived = call i1 @poll(ptr @job, i1 false, i64 {_SPIN_NANOSECONDS})
  br i1 %arrived, label %help, label %sleep
sleep:
  call void @system.lock(ptr %worker)
  store atomic i64 1, ptr %asleep seq_cst, align 8
  %range = load atomic i64, ptr @job seq_cst, align 8
  %any = icmp ne i64 %range, 0
  %just_in_time = and i1 %any, %wanted
  br i1 %just_in_time, label %rise, label %wait
wait:
  call void @system.wait(ptr %condition, ptr %worker)
  br label %rise
rise:
  store atomic i64 0, ptr %asleep monotonic, align 8
  call void @system.unlock(ptr %worker)
  br label %help
}}

; Start or wake a worker, without ever waiting for it. One that is just then going to
; sleep misses this job and is woken for the next.
define internal void @start_or_wake(i64 %number) nounwind {{
entry:
  %worker = getelementptr %Worker, ptr @workers, i64 %number
  %condition = getelementptr %Worker, ptr %worker, i32 0, i32 1
  %asleep = getelementptr %Worker, ptr %worker, i32 0, i32 2
  %started = load i64, ptr @started
  %exists = icmp sle i64 %number, %started
  br i1 %exists, label %check, label %missing
check:
  %flag = load atomic i64, ptr %asleep seq_cst, align 8
  %sleeps = icmp ne i64 %flag, 0
  br i1 %sleeps, label %knock, label %done
knock:
  %locked = call i1 @system.try_lock(ptr %worker)
  br i1 %locked, label %wake, label %done
wake:
  store atomic i64 0, ptr %asleep monotonic, align 8
  call void @system.unlock(ptr %worker)
  call void @system.signal(ptr %condition)
  br label %done
missing:
  %following = add i64 %started, 1
  %is_next = icmp eq i64 %number, %following
  br i1 %is_next, label %start, label %done
start:
  %number_field = getelementptr %Worker, ptr %worker, i32 0, i32 3
  store i64 %number, ptr %number_field
  store i64 0, ptr %asleep
  call void @system.prepare(ptr %worker, ptr %condition)
  %created = call i1 @system.start_thread(ptr @work, ptr %worker)
  %running = select i1 %created, i64 %number, i64 %started
  store i64 %running, ptr @started
  br label %done
done:
  ret void
}}
"""


def _caller() -> str:
    return f"""
define internal void @ignore(ptr %data) nounwind {{
  ret void
}}

define void @ad_parallel(ptr %task, ptr %data, i64 %count) nounwind {{
  call void @ad_parallel_watched(ptr %task, ptr %data, i64 %count, ptr @ignore)
  ret void
}}

define void @ad_parallel_watched(ptr %task, ptr %data, i64 %count, ptr %watch) nounwind {{
entry:
  %limit = load atomic i64, ptr @ad_thread_limit monotonic, align 8
  %threads = call i64 @llvm.smin.i64(i64 %limit, i64 %count)
  %several = icmp sgt i64 %threads, 1
  %fits = icmp slt i64 %count, 4294967296
  %shareable = and i1 %several, %fits
  br i1 %shareable, label %reserve, label %serial
reserve:
  %was_busy = atomicrmw xchg ptr @busy, i64 1 acquire
  %reserved = icmp eq i64 %was_busy, 0
  br i1 %reserved, label %publish, label %serial
publish:
  store ptr %task, ptr getelementptr (%Job, ptr @job, i32 0, i32 1)
  store ptr %data, ptr getelementptr (%Job, ptr @job, i32 0, i32 2)
  store atomic i64 %count, ptr @unfinished monotonic, align 8
  %range = shl i64 %count, 32
  store atomic i64 %range, ptr @job seq_cst, align 8
  br label %recruit
recruit:
  %number = phi i64 [1, %publish], [%next_number, %recruit]
  call void @start_or_wake(i64 %number)
  %next_number = add i64 %number, 1
  %more = icmp slt i64 %next_number, %threads
  br i1 %more, label %recruit, label %help
help:
  call i1 @take_part(i64 0)
  %finished = call i1 @poll(ptr @unfinished, i1 true, i64 {_POLL_NANOSECONDS})
  br i1 %finished, label %release, label %nap
nap:
  call void %watch(ptr %data)
  call void @system.nap()
  %left = load atomic i64, ptr @unfinished acquire, align 8
  %none_left = icmp eq i64 %left, 0
  br i1 %none_left, label %release, label %nap
release:
  store atomic i64 0, ptr @busy release, align 8
  ret void
serial:
  %index = phi i64 [0, %entry], [0, %reserve], [%next_index, %run]
  %in_range = icmp slt i64 %index, %count
  br i1 %in_range, label %run, label %done
run:
  call void %task(ptr %data, i64 %index, i64 0)
  %next_index = add i64 %index, 1
  br label %serial
done:
  ret void
}}
"""


def _scratch(size: int) -> str:
    """Kept for the life of its thread, since fresh pages would cost more than a small product."""
    return f"""
@scratch_key = internal global i64 0

define i32 @ad_pool_setup() nounwind {{
  %succeeded = call i1 @system.new_key(ptr @scratch_key)
  %error = select i1 %succeeded, i32 0, i32 1
  ret i32 %error
}}

; Null when out of memory.
define ptr @ad_scratch() nounwind {{
entry:
  %key = load i64, ptr @scratch_key
  %kept = call ptr @system.block(i64 %key)
  %is_first = icmp eq ptr %kept, null
  br i1 %is_first, label %allocate, label %reuse
reuse:
  ret ptr %kept
allocate:
  %fresh = call ptr @system.new_block(i64 %key, i64 {size})
  ret ptr %fresh
}}
"""
