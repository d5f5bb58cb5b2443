package daemon

import systemd "github.com/coreos/go-systemd/v22/daemon"

// Ready tells systemd, if that started this process, that it now does its work.
func Ready() { _, _ = systemd.SdNotify(true, systemd.SdNotifyReady) }
