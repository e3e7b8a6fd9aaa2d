"""Lets other threads and signal handlers run during a long call.

A call counts its work against a budget. When that is spent it polls: it gives up the GIL, and now
and then takes it back to run signal handlers.
"""

from adcompiler._compiler.backends.llvm.codegen.frame import RAISED

# Work is counted roughly in scalar instructions, or in elements times operations for kernels.
WORK_BETWEEN_POLLS = 1 << 18
FINISHED = -4  # the status of a task that has run all its trips
_SIGNAL_NANOSECONDS = 50_000_000

MODULE_TEXT = f"""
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
