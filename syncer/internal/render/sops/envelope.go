package sops

import (
	"cmp"
	"errors"
	"slices"
	"strings"
)

// metadata is a file's sops section.
type metadata struct {
	keyGroup         `yaml:",inline"`
	Groups           []keyGroup `yaml:"key_groups"`
	Threshold        int        `yaml:"shamir_threshold"`
	LastModified     string     `yaml:"lastmodified"`
	MAC              string     `yaml:"mac"`
	MACOnlyEncrypted bool       `yaml:"mac_only_encrypted"`
}

type keyGroup struct {
	Age []struct{ Recipient, Enc string }
	PGP []struct{ FP, Enc string }
	KMS []struct {
		ARN, Role, Enc string
		Profile        string `yaml:"aws_profile"`
		Context        map[string]string
	}
	Google []struct {
		ID  string `yaml:"resource_id"`
		Enc string
	} `yaml:"gcp_kms"`
	Azure []struct {
		Vault              string `yaml:"vault_url"`
		Name, Version, Enc string
	} `yaml:"azure_kv"`
	Vault []struct {
		Name string `yaml:"key_name"`
	} `yaml:"hc_vault"`
	Huawei []struct {
		ID string `yaml:"key_id"`
	} `yaml:"hckms"`
}

// Service is what keeps a key.
type Service string

// The services.
const (
	Age         Service = "age"
	PGP         Service = "PGP"
	AWSKMS      Service = "AWS KMS"
	GoogleKMS   Service = "Google Cloud KMS"
	AzureVault  Service = "Azure Key Vault"
	vaultEngine Service = "HashiCorp Vault"
	huaweiKMS   Service = "Huawei Cloud KMS"
)

// Recipient is a key, and the data key as that one has encrypted it.
type Recipient struct {
	Service       Service
	ID, Encrypted string
	// These are for AWS KMS.
	Role, Profile string            `json:",omitempty"`
	Context       map[string]string `json:",omitempty"`
}

// Envelope is a file's data key, encrypted. With several groups each holds a share of it, and Threshold of them are needed.
type Envelope struct {
	Groups    [][]Recipient
	Threshold int
}

func (r Recipient) String() string { return string(r.Service) + " " + r.ID }

func (e Envelope) String() string {
	var names []string
	for _, r := range slices.Concat(e.Groups...) {
		names = append(names, r.String())
	}
	return strings.Join(names, ", ")
}

// Envelope lists each group's local keys first.
func (f *File) Envelope() Envelope {
	groups := f.metadata.Groups
	if own := f.metadata.recipients(); len(own) > 0 || len(groups) == 0 {
		return Envelope{Groups: [][]Recipient{own}, Threshold: 1}
	}
	e := Envelope{Threshold: min(cmp.Or(f.metadata.Threshold, len(groups)), len(groups))}
	for _, group := range groups {
		e.Groups = append(e.Groups, group.recipients())
	}
	return e
}

func (g keyGroup) recipients() (all []Recipient) {
	for _, k := range g.Age {
		all = append(all, Recipient{Service: Age, ID: k.Recipient, Encrypted: k.Enc})
	}
	for _, k := range g.PGP {
		all = append(all, Recipient{Service: PGP, ID: k.FP, Encrypted: k.Enc})
	}
	for _, k := range g.KMS {
		all = append(all, Recipient{Service: AWSKMS, ID: k.ARN, Encrypted: k.Enc, Role: k.Role, Profile: k.Profile, Context: k.Context})
	}
	for _, k := range g.Google {
		all = append(all, Recipient{Service: GoogleKMS, ID: k.ID, Encrypted: k.Enc})
	}
	for _, k := range g.Azure {
		all = append(all, Recipient{Service: AzureVault, ID: k.Vault + "/keys/" + k.Name + "/" + k.Version, Encrypted: k.Enc})
	}
	for _, k := range g.Vault {
		all = append(all, Recipient{Service: vaultEngine, ID: k.Name})
	}
	for _, k := range g.Huawei {
		all = append(all, Recipient{Service: huaweiKMS, ID: k.ID})
	}
	return all
}

// DataKey returns the key from what the groups gave. Shares are Shamir's over the field of AES, with x in their last byte.
func (e Envelope) DataKey(shares [][]byte) ([]byte, error) {
	if len(shares) == 0 || slices.ContainsFunc(shares, func(share []byte) bool { return len(share) < 2 || len(share) != len(shares[0]) }) {
		return nil, errors.New("its data key is damaged")
	}
	if len(e.Groups) == 1 {
		return shares[0], nil
	}
	key := make([]byte, len(shares[0])-1)
	for i, share := range shares {
		weight := byte(1)
		for j, other := range shares {
			if x := other[len(key)]; j != i {
				weight = times(weight, times(x, inverse(x^share[len(key)])))
			}
		}
		for at := range key {
			key[at] ^= times(weight, share[at])
		}
	}
	return key, nil
}

// times has no branch on its arguments, which are secret.
func times(a, b byte) (product byte) {
	for range 8 {
		product ^= a & -(b & 1)
		a, b = a<<1^0x1b&-(a>>7), b>>1
	}
	return product
}

// inverse is a to the power of 254.
func inverse(a byte) byte {
	result := byte(1)
	for range 7 {
		a = times(a, a)
		result = times(result, a)
	}
	return result
}
