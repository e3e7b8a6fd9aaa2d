@echo off
rem Called by the other scripts. Installs the project with the extra that is named into a virtual
rem environment (.venv, or ADCOMPILER_VENV), and puts the environment first on PATH.
for %%I in ("%~dp0..") do set "root=%%~fI"
set "venv=%root%\.venv"
if defined ADCOMPILER_VENV set "venv=%ADCOMPILER_VENV%"
if not defined PYTHON set "PYTHON=python"
set "stamp=%venv%\installed-%1.toml"

if exist "%venv%\Scripts\python.exe" goto install
"%PYTHON%" -c "import sys; sys.exit(sys.version_info < (3, 11))"
if errorlevel 1 goto no_python
echo Creating %venv% 1>&2
"%PYTHON%" -m venv "%venv%"
if errorlevel 1 exit /b 1

:install
set "PATH=%venv%\Scripts;%PATH%"
python -c "import filecmp, os, sys; sys.exit(not (os.path.exists(sys.argv[2]) and filecmp.cmp(*sys.argv[1:])))" "%root%\pyproject.toml" "%stamp%"
if not errorlevel 1 exit /b 0
echo Installing adcompiler[%1] 1>&2
python -m pip install --quiet --disable-pip-version-check --editable "%root%[%1]"
if errorlevel 1 exit /b 1
copy /y "%root%\pyproject.toml" "%stamp%" >nul
exit /b 0

:no_python
echo adcompiler needs Python 3.11 or later. Install it, or set PYTHON to its path. 1>&2
exit /b 1
