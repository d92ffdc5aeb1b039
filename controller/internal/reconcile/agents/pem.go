package agents

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"
)

// This file refuses what an agent's proxy would, so that no working agent is replaced by one that
// can't load its files. The controller may not import the proxy, so a test keeps the two alike.

func withoutBOM(text []byte) []byte { return bytes.ReplaceAll(text, []byte("\ufeff"), nil) }

// pemBlocks fails over a damaged block, which [pem.Decode] would skip.
func pemBlocks(text []byte) ([]*pem.Block, error) {
	var blocks []*pem.Block
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		blocks = append(blocks, block)
	}
	if len(blocks) == 0 || max(linesFrom(text, "-----BEGIN"), linesFrom(text, "-----END")) != len(blocks) {
		return nil, errors.New("is not well-formed PEM")
	}
	return blocks, nil
}

func linesFrom(text []byte, prefix string) (count int) {
	for line := range bytes.Lines(text) {
		if bytes.HasPrefix(bytes.TrimSpace(line), []byte(prefix)) {
			count++
		}
	}
	return count
}

func checkBundle(content []byte) error {
	content = withoutBOM(content)
	if len(bytes.TrimSpace(content)) == 0 {
		return errors.New("is missing or empty")
	}
	blocks, err := pemBlocks(content)
	for i, block := range blocks {
		if _, err := x509.ParseCertificate(block.Bytes); err != nil || block.Type != "CERTIFICATE" {
			return fmt.Errorf("has a block that is no certificate (number %d)", i+1)
		}
	}
	return err
}

// serverLeaf returns the first certificate of a chain that a server can present with the key.
func serverLeaf(chain, key []byte) (*x509.Certificate, error) {
	chain = withoutBOM(chain)
	key = withoutBOM(key)
	pair, err := tls.X509KeyPair(chain, key)
	if err != nil {
		return nil, err
	}
	if _, err := pemBlocks(chain); err != nil {
		return nil, fmt.Errorf("the certificate file %w", err)
	}
	if _, err := pemBlocks(key); err != nil {
		return nil, fmt.Errorf("the key file %w", err)
	}
	for i, der := range pair.Certificate {
		if _, err := x509.ParseCertificate(der); err != nil {
			return nil, fmt.Errorf("certificate %d of the chain is malformed: %w", i+1, err)
		}
	}
	uses := pair.Leaf.ExtKeyUsage
	forServers := slices.Contains(uses, x509.ExtKeyUsageServerAuth) || slices.Contains(uses, x509.ExtKeyUsageAny)
	if len(uses) > 0 && !forServers {
		return nil, errors.New("the certificate is not for server authentication")
	}
	return pair.Leaf, nil
}
