package wire

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"math/big"
)

// tlsConfig proves the first of our role's keys, and accepts any of the other role's.
// Certificates only carry the public keys, so neither names nor clocks matter.
func tlsConfig(ours, theirs [][]byte) (*tls.Config, error) {
	private := ed25519.NewKeyFromSeed(ours[0])
	template := &x509.Certificate{SerialNumber: big.NewInt(1)}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, private.Public(), private)
	if err != nil {
		return nil, err
	}
	return &tls.Config{
		MinVersion:             tls.VersionTLS13,
		Certificates:           []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: private}},
		ClientAuth:             tls.RequireAnyClientCert,
		SessionTicketsDisabled: true,
		InsecureSkipVerify:     true, // VerifyConnection takes the place of a chain of trust.
		VerifyConnection: func(state tls.ConnectionState) error {
			for _, seed := range theirs {
				public := ed25519.NewKeyFromSeed(seed).Public().(ed25519.PublicKey)
				if len(state.PeerCertificates) > 0 && public.Equal(state.PeerCertificates[0].PublicKey) {
					return nil
				}
			}
			return ErrWrongKey
		},
	}, nil
}

// SiteTLS is for both ends of a connection between the sites of a campaign's mesh.
func (k *Keys) SiteTLS() (*tls.Config, error) { return tlsConfig(k.site, k.site) }
