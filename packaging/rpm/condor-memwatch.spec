# Built by packaging/build, which stages the tree and defines the macros that are not set here.
%global __os_install_post %{nil}
%global home /usr/lib/condor-memwatch
%global config_dir /etc/condor/config.d

Name: condor-memwatch
Version: %{memwatch_version}
Release: 1
Summary: Makes a node's real memory part of HTCondor's match
License: %{licence}
Group: Applications/System
Packager: %{maintainer}
BuildArch: noarch
AutoReqProv: no
Requires: condor >= 23.0, python3-condor >= 23.0, util-linux >= 2.32
Requires: python3 >= 3.9, python3-psutil >= 5.8, python3-rich >= 12.3
Requires(pre): grep
Requires(preun): coreutils, findutils
Requires(posttrans): coreutils, findutils, python3 >= 3.9

%description
Each node advertises the memory that it really has, and a node that is short
stops attracting jobs. Users learn what their jobs used, and why one is idle.

%install
mkdir -p %{buildroot}
cp -a %{tree}/. %{buildroot}
cd %{buildroot}
# Bytecode depends on the node's Python, so it is compiled there. It is owned as ghosts.
{
    find .%{home} -type d -printf '%%%%dir /%%p\n' -o -printf '/%%p\n'
    find .%{home}/lib -name '*.py' -printf '%%%%ghost %%%%attr(755,root,root) %%%%dir /%%h/__pycache__\n' | sort -u
    for minor in $(seq 9 15); do
        find .%{home}/lib -name '*.py' -printf "%%%%ghost %%%%attr(644,root,root) /%%h/__pycache__/%%f\n" |
            sed "s/py$/cpython-3$minor.pyc/"
    done
} | sed 's,/[.]/,/,' >%{_builddir}/files

%pre -f %{_sourcedir}/keep-settings

%preun
# The next reconfig will leave the startd no means to take a loan back.
[ "$1" != 0 ] || condor_memwatch end-loans >/dev/null 2>&1 || :
[ "$1" != 0 ] || find %{home} -name __pycache__ -prune -exec rm -r {} +

%posttrans
find %{home} -name __pycache__ -prune -exec rm -r {} +
/usr/bin/python3 -m compileall -q %{home}/lib

%files -f %{_builddir}/files
%defattr(-,root,root,-)
%config(noreplace) %{config_dir}/99-memwatch.conf
%ghost %attr(644,root,root) %{config_dir}/98-memwatch-install.conf
%{config_dir}/zz-memwatch*.conf
/usr/bin/condor_memwatch
/usr/share/bash-completion/completions/condor_memwatch
/usr/share/zsh/site-functions/_condor_memwatch
%doc /usr/share/man/man1/condor_memwatch.1.gz
%doc /usr/share/doc/condor-memwatch

%changelog
* %{today} %{maintainer} - %{version}-1
- Release %{version}.
