package settings

import (
	"maps"
	"path"
	"slices"
	"strings"

	"filippo.io/age"
	"github.com/ProtonMail/go-crypto/openpgp"
	corev1 "k8s.io/api/core/v1"

	"headway/syncer/internal/kube/document"
)

// LabelOwnSecretType, with the value TypeSOPS, marks a Secret with keys for SOPS files.
const (
	LabelOwnSecretType = "headway/secret-type"
	TypeSOPS           = "sops"
)

// SOPSKeys are those of one Secret. They must reach no reply or log.
type SOPSKeys struct {
	// Project is the only one that they serve, unless it is empty.
	Project string
	Age     []age.Identity
	PGP     openpgp.EntityList
	// KMS names keys in a cloud, which then serve only the projects whose Secrets name them.
	KMS []string
	// Digest changes with the Secret.
	Digest string
}

// addSOPSKeys keeps the keys that can be read. No message quotes one.
func (s *Snapshot) addSOPSKeys(secret *corev1.Secret) {
	entries := &secretKeys{secret: secret}
	text := func(name string) string { return strings.TrimSpace(string(document.Text([]byte(entries.raw(name))))) }
	keys := SOPSKeys{Project: text("project"), Digest: digest(secret.Data, secret.StringData)}
	names := slices.Concat(slices.Sorted(maps.Keys(secret.Data)), slices.Sorted(maps.Keys(secret.StringData)))
	if keys.Project == "" && slices.Contains(names, "project") {
		s.problem(entries.errorf("project is empty, so its keys are not used; name one, or remove the entry"))
		return
	}
	usable := false
	for _, name := range names {
		switch path.Ext(name) {
		case ".agekey":
			identities, err := age.ParseIdentities(strings.NewReader(text(name)))
			if keys.Age = append(keys.Age, identities...); err != nil {
				entries.fail("%s is not a list of age identities, each of which begins with AGE-SECRET-KEY-", name)
			}
		case ".asc":
			ring, err := openpgp.ReadArmoredKeyRing(strings.NewReader(text(name)))
			if err != nil || !slices.ContainsFunc(ring.DecryptionKeys(), func(key openpgp.Key) bool { return !key.PrivateKey.Encrypted }) {
				entries.fail("%s is not an armored private PGP key without a passphrase", name)
			}
			keys.PGP = append(keys.PGP, ring...)
		case ".kms":
			keys.KMS = append(keys.KMS, strings.Fields(text(name))...)
		default:
			continue
		}
		usable = true
	}
	if !usable {
		entries.fail("it has no entry that ends in .agekey, .asc or .kms")
	}
	if s.SOPSKeys = append(s.SOPSKeys, keys); entries.err != nil {
		s.problem(entries.err)
	}
}
