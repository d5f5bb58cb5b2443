package config

import (
	"crypto/x509"
	"fmt"
)

// ReadAuthority reads the certificates by which a server is to be trusted.
// Without a path it returns nil, for the system's.
func ReadAuthority(path string) (*x509.CertPool, error) {
	if path == "" {
		return nil, nil
	}
	text, err := ReadText(path)
	pool := x509.NewCertPool()
	if err == nil && !pool.AppendCertsFromPEM(text) {
		err = fmt.Errorf("%s holds no certificate; give a PEM file", path)
	}
	return pool, err
}
