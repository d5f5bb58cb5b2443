package controller

import (
	"net"
	"net/url"
	"strings"

	"lightpath/internal/config"
)

// introduce says where other controllers' users can find this one. It is the leader's value in etcd's election,
// which standbys show as it is.
func (a *APIConfig) introduce(hostname string) string {
	if a.URL != "" {
		return "at " + a.URL
	}
	host, port, _ := net.SplitHostPort(string(a.Listen))
	if host == "" || net.ParseIP(host).IsUnspecified() {
		host = hostname
	}
	address := config.Address(net.JoinHostPort(host, port))
	if address.Loopback() {
		return "on host " + hostname
	}
	return "at https://" + string(address)
}

// pageOf finds the URL in a controller's introduction, if it has one.
func pageOf(introduction string) string {
	address, found := strings.CutPrefix(introduction, "at ")
	if !found || !isPageURL(address) {
		return ""
	}
	return address
}

// isPageURL refuses what could hold a secret, since all who may read the status see it.
func isPageURL(text string) bool {
	parsed, err := url.Parse(text)
	if err != nil || parsed.Hostname() == "" || parsed.User != nil || strings.ContainsAny(text, "?# ") {
		return false
	}
	return parsed.Scheme == "http" || parsed.Scheme == "https"
}
