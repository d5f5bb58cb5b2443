package controller

import (
	"cmp"
	"crypto/tls"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"lightpath/internal/config"
	"lightpath/internal/controller/store"
)

// APIConfig says how operators reach the controller.
type APIConfig struct {
	Listen   config.Address `yaml:"listen"`
	CertFile string         `yaml:"cert_file"`
	KeyFile  string         `yaml:"key_file"`
	// URL is where browsers find it, if that is not where it listens.
	URL string `yaml:"url"`
}

func (a *APIConfig) complete(in section) error {
	if a.URL != "" && !isPageURL(a.URL) {
		return in.blame("url", "api.url is not a valid URL; write it like https://noc.example/ctl1/, with no token")
	}
	a.CertFile = in.Resolve(a.CertFile)
	a.KeyFile = in.Resolve(a.KeyFile)
	if a.CertFile == "" && a.KeyFile == "" {
		if a.Listen.Loopback() {
			return nil
		}
		return in.blame("listen", "api.listen: the token would cross the network in clear text; "+
			"give api.cert_file and api.key_file, or listen on 127.0.0.1")
	}
	_, err := readCertificate(a.CertFile, a.KeyFile)
	if err != nil {
		return in.blame("cert_file", "api: %w", err)
	}
	return nil
}

func readCertificate(certFile, keyFile string) (*tls.Certificate, error) {
	if certFile == "" || keyFile == "" {
		return nil, fmt.Errorf("only %s is given; cert_file and key_file go together", cmp.Or(certFile, keyFile))
	}
	return config.ReadCertificate(certFile, keyFile)
}

// EtcdConfig lets several controllers share their records.
type EtcdConfig struct {
	Endpoints    []string      `yaml:"endpoints" config:"bare"`
	Prefix       string        `yaml:"prefix"`
	Lease        time.Duration `yaml:"lease"`
	CAFile       string        `yaml:"ca_file"`
	CertFile     string        `yaml:"cert_file"`
	KeyFile      string        `yaml:"key_file"`
	User         string        `yaml:"user"`
	PasswordFile string        `yaml:"password_file"`

	// shared is nil without etcd.
	shared *store.Etcd
}

func (e *EtcdConfig) complete(in section) (err error) {
	badEndpoint := slices.IndexFunc(e.Endpoints, func(text string) bool {
		parsed, err := url.Parse(text)
		return (err != nil || parsed.Port() == "" || (parsed.Scheme != "http" && parsed.Scheme != "https")) &&
			(strings.Contains(text, "/") || new(config.Address).Set(text) != nil)
	})
	switch {
	case !in.Has("etcd"):
		return nil
	case len(e.Endpoints) == 0:
		return in.blame("endpoints", "etcd has no `endpoints`; list them like [http://192.0.2.5:2379], or remove `etcd`")
	case strings.Contains(strings.Join(e.Endpoints, " "), "@"):
		return in.blame("endpoints", "etcd: an endpoint must not hold a login; give `user` and `password_file`")
	case badEndpoint >= 0:
		return in.blame("endpoints", "etcd: %q is not an endpoint; write it like http://192.0.2.5:2379",
			e.Endpoints[badEndpoint])
	case e.Lease < 2*time.Second || e.Lease%time.Second != 0:
		return in.blame("lease", "etcd.lease must be whole seconds; give 2s or more")
	case in.has("user") != in.has("password_file"):
		return in.blame("user", "etcd's user and password_file go together; give both, or neither")
	}
	// An endpoint that is listed twice would count twice against one of another cluster.
	listed := map[string]bool{}
	e.Endpoints = slices.DeleteFunc(e.Endpoints, func(endpoint string) bool {
		again := listed[endpoint]
		listed[endpoint] = true
		return again
	})
	e.shared = &store.Etcd{Endpoints: e.Endpoints, User: e.User, Prefix: strings.TrimRight(e.Prefix, "/"), Lease: e.Lease}
	if in.has("password_file") {
		e.shared.Password, err = config.ReadSecret(in.Resolve(e.PasswordFile))
		if err != nil {
			return in.blame("password_file", "etcd.password_file: %w", err)
		}
	}
	return e.completeTLS(in)
}

func (e *EtcdConfig) completeTLS(in section) (err error) {
	if e.CAFile+e.CertFile+e.KeyFile == "" {
		return nil
	}
	if slices.ContainsFunc(e.Endpoints, func(text string) bool { return strings.HasPrefix(text, "http:") }) {
		return in.blame("endpoints", "etcd has certificates, which an http endpoint would not use; write https")
	}
	e.shared.TLS = &tls.Config{MinVersion: tls.VersionTLS12}
	e.shared.TLS.RootCAs, err = config.ReadAuthority(in.Resolve(e.CAFile))
	if err != nil {
		return in.blame("ca_file", "etcd.ca_file: %w", err)
	}
	if e.CertFile+e.KeyFile == "" {
		return nil
	}
	certificate, err := readCertificate(in.Resolve(e.CertFile), in.Resolve(e.KeyFile))
	if err != nil {
		return in.blame("cert_file", "etcd: %w", err)
	}
	e.shared.TLS.Certificates = []tls.Certificate{*certificate}
	return nil
}
