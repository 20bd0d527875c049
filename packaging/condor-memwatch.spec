# Built by packaging/build, which stages the tree and defines the version.
%global __os_install_post %{nil}

Name: condor-memwatch
Version: %{memwatch_version}
Release: 1
Summary: Makes a node's real memory part of HTCondor's match
License: Unspecified
BuildArch: noarch
AutoReqProv: no
Requires: condor >= 23.0, python3-condor, python3 >= 3.9, python3-psutil, python3-rich, util-linux
Requires(post): python3
Requires(preun): python3

%description
Each node advertises the memory that it really has, and a node that is short
stops attracting jobs. Users learn what their jobs used, and why one is idle.

%install
mkdir -p %{buildroot}
cp -a %{tree}/. %{buildroot}

%post
/usr/bin/python3 -m compileall -qf /usr/lib/condor-memwatch/lib
/usr/bin/condor_memwatch install --config-dir /etc/condor/config.d

%preun
if [ "$1" = 0 ]; then
    /usr/bin/condor_memwatch uninstall --config-dir /etc/condor/config.d
    find /usr/lib/condor-memwatch -name __pycache__ -prune -exec rm -r {} +
fi

%files
%defattr(-,root,root,-)
%config(noreplace) /etc/condor/config.d/99-memwatch.conf
/usr/bin/condor_memwatch
/usr/lib/condor-memwatch
%doc /usr/share/doc/condor-memwatch
