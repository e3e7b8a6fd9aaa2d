@echo off
rem Usage: scripts\test [PYTEST OPTION...]
rem Sets up a virtual environment and runs the tests on every core.
setlocal
call "%~dp0environment.cmd" test
if errorlevel 1 exit /b 1
cd /d "%root%"
python -m pytest --quiet --numprocesses auto --maxprocesses 8 %*
exit /b %errorlevel%
