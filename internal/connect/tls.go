package connect

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"flag"
	"fmt"
)

type tlsFlags struct {
	on                        bool
	ca, cert, key, serverName string
}

func (f *tlsFlags) register(fs *flag.FlagSet) {
	fs.BoolVar(&f.on, "tls", false, "connect with TLS; each --tls-* flag implies it")
	fs.StringVar(&f.ca, "tls-ca", "", "PEM `file` with the authorities to trust, in place of the system's")
	fs.StringVar(&f.cert, "tls-cert", "", "PEM `file` with this client's certificate, for mutual TLS")
	fs.StringVar(&f.key, "tls-key", "", "PEM `file` with the certificate's private key, not encrypted")
	fs.StringVar(&f.serverName, "tls-server-name", "", "`name` to expect in the brokers' certificates, in place of their host names")
}

// config returns nil if TLS is off.
func (f *tlsFlags) config() (*tls.Config, error) {
	if *f == (tlsFlags{}) {
		return nil, nil
	}
	config := &tls.Config{MinVersion: tls.VersionTLS12, ServerName: f.serverName}
	if f.ca != "" {
		pem, err := readText("tls-ca", f.ca)
		if err != nil {
			return nil, err
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("--tls-ca: %s holds no PEM certificate: export one from a Java trust store with keytool -exportcert -rfc", f.ca)
		}
	}
	if f.cert != "" || f.key != "" {
		if _, err := f.certificate(nil); err != nil {
			return nil, err
		}
		config.GetClientCertificate = f.certificate
	}
	return config, nil
}

// certificate reads the files for each handshake, so that a renewal takes effect.
func (f *tlsFlags) certificate(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
	if f.cert == "" || f.key == "" {
		return nil, errors.New("mutual TLS needs both --tls-cert and --tls-key, which may name one file")
	}
	cert, certErr := readText("tls-cert", f.cert)
	key, keyErr := readText("tls-key", f.key)
	if err := errors.Join(certErr, keyErr); err != nil {
		return nil, err
	}
	pair, err := tls.X509KeyPair(cert, key)
	if err != nil {
		return nil, fmt.Errorf("--tls-cert and --tls-key must be a PEM certificate and its key, not encrypted: %w", err)
	}
	return &pair, nil
}
