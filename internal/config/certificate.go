package config

import (
	"cmp"
	"crypto/tls"
	"fmt"
)

// ReadCertificate reads a server's or a client's, with its key.
func ReadCertificate(certFile, keyFile string) (*tls.Certificate, error) {
	chain, chainErr := ReadText(certFile)
	key, keyErr := ReadText(keyFile)
	err := cmp.Or(chainErr, keyErr)
	if err != nil {
		return nil, err
	}
	certificate, err := tls.X509KeyPair(chain, key)
	if err != nil {
		return nil, fmt.Errorf("%w; give a certificate and its key, both as PEM", err)
	}
	return &certificate, nil
}
