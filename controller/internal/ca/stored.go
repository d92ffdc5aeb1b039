package ca

import (
	"crypto/ecdsa"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/tailmoor/tailmoor/envelope/pemfile"
)

// The entries of a root's Secret.
const (
	entryRoot       = "tls.crt"
	entryKey        = "tls.key"
	entryCrosses    = "cross.crt"
	entryGeneration = "generation"
	entryCreated    = "createdAt"
)

// PEM returns the certificate for clients to trust.
func (r *Root) PEM() []byte { return encode(r.Certificate) }

// Data returns the content of the root's Secret.
func (r *Root) Data() (map[string][]byte, error) {
	key, err := encodeKey(r.key)
	data := map[string][]byte{
		entryRoot:       r.PEM(),
		entryKey:        key,
		entryGeneration: fmt.Append(nil, r.Generation),
		entryCreated:    []byte(r.Created.UTC().Format(time.RFC3339Nano)),
	}
	if len(r.crosses) > 0 {
		data[entryCrosses] = encode(r.crosses...)
	}
	return data, err
}

// Parse reads what [Root.Data] has returned.
func Parse(data map[string][]byte) (*Root, error) {
	pair, err := tls.X509KeyPair(pemfile.Text(data[entryRoot]), pemfile.Text(data[entryKey]))
	if err != nil {
		return nil, fmt.Errorf("%s and %s: %w", entryRoot, entryKey, err)
	}
	key, isECDSA := pair.PrivateKey.(*ecdsa.PrivateKey)
	if !isECDSA || !pair.Leaf.IsCA || len(pair.Leaf.PermittedDNSDomains) == 0 {
		return nil, fmt.Errorf("%s is not a root that the controller has made", entryRoot)
	}
	generation, err := strconv.ParseInt(strings.TrimSpace(string(data[entryGeneration])), 10, 32)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", entryGeneration, err)
	}
	created, err := time.Parse(time.RFC3339Nano, strings.TrimSpace(string(data[entryCreated])))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", entryCreated, err)
	}
	root := &Root{Certificate: pair.Leaf, Generation: int32(generation), Created: created, key: key}
	for block, rest := pem.Decode(pemfile.Text(data[entryCrosses])); block != nil; block, rest = pem.Decode(rest) {
		cross, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", entryCrosses, err)
		}
		root.crosses = append(root.crosses, cross)
	}
	return root, nil
}

func encode(certificates ...*x509.Certificate) (text []byte) {
	for _, certificate := range certificates {
		text = append(text, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate.Raw})...)
	}
	return text
}

func encodeKey(key *ecdsa.PrivateKey) ([]byte, error) {
	der, err := x509.MarshalPKCS8PrivateKey(key)
	return pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}), err
}
