// Package pemfile reads the certificates, keys and CA bundles that an envelope names. The controller
// and the agent both use it, so the controller never rolls out a file that the agent cannot parse.
package pemfile

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"

	"github.com/tailmoor/tailmoor/envelope"
)

// maxSize bounds a file. It is what a ConfigMap holds.
const maxSize = 1 << 20

// Text returns a file's content as UTF-8 without byte order marks, which hide a PEM block.
// Files that were joined with cat may have several.
func Text(content []byte) []byte {
	return bytes.ReplaceAll(envelope.DecodeText(content), []byte("\ufeff"), nil)
}

// Bundle returns the certificates of a CA bundle, which it takes whole or not at all.
func Bundle(content []byte) (*x509.CertPool, error) {
	blocks, err := decode(content)
	if err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	for i, block := range blocks {
		if block.Type != "CERTIFICATE" {
			return nil, fmt.Errorf("PEM block %d is not a CERTIFICATE", i+1)
		}
		cert, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			return nil, fmt.Errorf("PEM block %d: %w", i+1, err)
		}
		roots.AddCert(cert)
	}
	return roots, nil
}

// ServerPair returns a chain and key that a server can present, with Leaf set.
// It checks neither the dates nor the names.
func ServerPair(chain, key []byte) (*tls.Certificate, error) {
	pair, err := Pair(chain, key)
	if err != nil {
		return nil, err
	}
	uses := pair.Leaf.ExtKeyUsage
	forServers := slices.Contains(uses, x509.ExtKeyUsageServerAuth) || slices.Contains(uses, x509.ExtKeyUsageAny)
	if len(uses) > 0 && !forServers {
		return nil, errors.New("the certificate's extended key usage leaves out server authentication")
	}
	return pair, nil
}

// Pair is [ServerPair] for any use, such as a client's.
func Pair(chain, key []byte) (*tls.Certificate, error) {
	if _, err := decode(chain); err != nil {
		return nil, fmt.Errorf("the certificate file is unusable: %w", err)
	}
	if _, err := decode(key); err != nil {
		return nil, fmt.Errorf("the key file is unusable: %w", err)
	}
	pair, err := tls.X509KeyPair(Text(chain), Text(key))
	if err != nil {
		return nil, fmt.Errorf("the certificate and key are no pair: %w", err)
	}
	for i, der := range slices.Backward(pair.Certificate) {
		pair.Leaf, err = x509.ParseCertificate(der)
		if err != nil {
			return nil, fmt.Errorf("certificate %d of the chain is malformed: %w", i+1, err)
		}
	}
	return &pair, nil
}

// decode allows text around the blocks, but not a damaged block, which [pem.Decode] would skip in silence.
func decode(content []byte) ([]*pem.Block, error) {
	if len(content) > maxSize {
		return nil, errors.New("it is larger than 1 MiB")
	}
	text := Text(content)
	var blocks []*pem.Block
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		blocks = append(blocks, block)
	}
	found := max(countLines(text, "-----BEGIN"), countLines(text, "-----END"))
	if found == 0 {
		return nil, errors.New("it holds no PEM block")
	}
	if found != len(blocks) {
		return nil, fmt.Errorf("%d of its %d PEM blocks are damaged or cut short", found-len(blocks), found)
	}
	return blocks, nil
}

func countLines(text []byte, prefix string) int {
	count := 0
	for line := range bytes.Lines(text) {
		if bytes.HasPrefix(bytes.TrimSpace(line), []byte(prefix)) {
			count++
		}
	}
	return count
}
