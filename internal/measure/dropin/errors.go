package dropin

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"syscall"

	"lightpath/internal/measure/iperf3"
)

// iperf3's numbers for errors that never cross the network.
const (
	errorLogFile = 17
	errorPIDFile = 135
)

var stockTexts = map[int32]string{
	iperf3.ErrorDuration:       "test duration valid values are 0 to 86400 seconds",
	iperf3.ErrorStreams:        "invalid number of parallel streams (min = 1, max = 128)",
	iperf3.ErrorLength:         "block size too large (maximum = 1048576 bytes)",
	iperf3.ErrorWindow:         "socket buffer size too large (maximum = 536870912 bytes)",
	iperf3.ErrorNotImplemented: "an option you are trying to set is not implemented yet",
	iperf3.ErrorFile:           "unable to open -F file",
	errorLogFile:               "unable to open log file",
	iperf3.ErrorDatagramLength: "block size invalid (minimum = 16 bytes, maximum = 65507 bytes)",
	iperf3.ErrorRate:           "total required bandwidth is larger than server limit",
	iperf3.ErrorTimeLimit:      "client's requested duration exceeds the server's maximum permitted limit",
	iperf3.ErrorListen:         "unable to start listener for connections",
	iperf3.ErrorConnect: "unable to connect to server - " +
		"server may have stopped running or use a different port, firewall issue, etc.",
	iperf3.ErrorClosed:  "control socket has closed unexpectedly",
	iperf3.ErrorMessage: "received an unknown control message (ensure other side is iperf3 and not iperf)",
	iperf3.ErrorSilent: "unable to receive control message - " +
		"port may not be available, the other side may have stopped running, etc.",
	iperf3.ErrorParameters: "unable to receive parameters from client",
	iperf3.ErrorClientQuit: "the client has terminated",
	iperf3.ErrorServerQuit: "the server has terminated",
	iperf3.ErrorBusy:       "the server is busy running a test. try again later",
	iperf3.ErrorSetBuffer:  "unable to set socket buffer size",
	iperf3.ErrorCongestion: "unable to set TCP_CONGESTION: " +
		"Supplied congestion control algorithm not supported on this host",
	iperf3.ErrorAffinity:      "unable to set CPU affinity: Invalid argument",
	errorPIDFile:              "unable to write PID file",
	iperf3.ErrorSmallBuffer:   "socket buffer size not set correctly",
	iperf3.ErrorNotAllowed:    "test authorization failed",
	iperf3.ErrorNoData:        "idle timeout for receiving data",
	iperf3.ErrorExpired:       "server test duration expired",
	iperf3.ErrorStreamConnect: "unable to connect stream",
}

var errUnknownName = &net.DNSError{IsNotFound: true}

// stockMessage is what stock iperf3 says of an error, after its own name.
func stockMessage(err error, server bool) string {
	quit := stockTexts[iperf3.ErrorClientQuit]
	if server {
		quit = stockTexts[iperf3.ErrorServerQuit]
	}
	signal, interrupted := errors.AsType[interrupt](err)
	number := iperf3.NumberOf(err)
	switch {
	case interrupted:
		return fmt.Sprintf("interrupt - %s by %v", quit, signal)
	case errors.Is(err, context.Canceled):
		return "interrupt - " + quit
	case errors.Is(err, errRunning):
		return "Another instance of iperf3 appears to be running"
	case server && number == iperf3.ErrorClientQuit:
		return stockTexts[number]
	case server && number == iperf3.ErrorClosed:
		return "the client has unexpectedly closed the connection"
	case stockTexts[number] == "":
		return "error - " + err.Error()
	}
	return "error - " + stockTexts[number] + causeText(err)
}

// causeText is the system's error in the C library's words, or nothing.
func causeText(err error) string {
	errno, isErrno := errors.AsType[syscall.Errno](err)
	_, unresolved := errors.AsType[*net.DNSError](err)
	failed, unconnected := errors.AsType[*net.OpError](err)
	switch {
	case unresolved:
		return ": Name or service not known"
	case isErrno:
		return ": " + capitalized(errno.Error())
	case unconnected && failed.Timeout():
		return ": Connection timed out"
	}
	return ""
}

func capitalized(text string) string { return strings.ToUpper(text[:1]) + text[1:] }
