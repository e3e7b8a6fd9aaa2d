@echo off
rem Usage: scripts\example [NAME] [OPTION...]
rem Sets up a virtual environment and runs examples\NAME.py, by default the ODE fit.
setlocal
set "here=%~dp0"
set "name=ode_fit"
set "first=%~1-"
if "%first:~0,1%"=="-" goto run
set "name=%~n1"
shift

:run
if not exist "%here%..\examples\%name%.py" goto no_example
call "%here%environment.cmd" examples
if errorlevel 1 exit /b 1
python "%root%\examples\%name%.py" %1 %2 %3 %4 %5 %6 %7 %8 %9
exit /b %errorlevel%

:no_example
echo There is no example %name%. See examples\README.md. 1>&2
exit /b 2
