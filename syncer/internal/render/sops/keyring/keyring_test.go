package keyring

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/ProtonMail/go-crypto/openpgp/armor"
	"github.com/ProtonMail/go-crypto/openpgp/packet"
	corev1 "k8s.io/api/core/v1"

	"headway/syncer/internal/config/settings"
	"headway/syncer/internal/render/sops"
	"headway/test/sandbox/scope"
	"headway/test/sandbox/sopstest"
)

func keysOf(entries ...map[string]string) *settings.Snapshot {
	var in settings.Input
	for i, data := range entries {
		secret := &corev1.Secret{StringData: data}
		secret.Name, secret.Labels = fmt.Sprint("keys-", i), map[string]string{settings.LabelOwnSecretType: settings.TypeSOPS}
		in.Secrets = append(in.Secrets, secret)
	}
	return settings.Parse(in)
}

func decrypt(t *testing.T, s *settings.Snapshot, name, text string) (string, error) {
	t.Helper()
	f, err := sops.Parse([]byte(text), sops.FormatOf(name))
	if f == nil {
		return "", errors.Join(err, errors.New("it is no SOPS file"))
	}
	envelope, err := json.Marshal(f.Envelope())
	scope.Check(t, err)
	opened, err := New().Open(t.Context(), s.SOPSKeys, "shop", string(envelope))
	if scope.Check(t, err); opened.Err != nil {
		return "", opened.Err
	}
	if err := f.Decrypt(opened.Key); err != nil {
		return "", err
	}
	plain, err := f.Text()
	return string(plain), err
}

const everyType = `# about the file
text: hunter2
looksLikeBool: "yes"
looksLikeNumber: "0123"
empty: ""
nothing: null
count: 5432
ratio: 1.5
enabled: true
day: 2024-05-06T07:08:09Z
lines: |
  one
  two é
list:
  # about the first
  - a
  - {name: b, port: 80}
nested:
  # about the key
  key: value
  public_unencrypted: [false, 2.50, 7, text]
---
second: document
`

func TestFilesReadAsSopsReadsThem(t *testing.T) {
	t.Parallel()
	key := sopstest.NewKey(t)
	keys := keysOf(map[string]string{"team.agekey": "\ufeff# created today\r\n" + key.String() + "\r\n"})
	for _, tt := range []struct {
		name, content string
		flags         []string
	}{
		{"all.yaml", everyType, nil},
		{"some.yaml", everyType, []string{"--encrypted-regex", "^(text|list)$"}},
		{"a.json", `{"z": "<b>é\n", "a": [1, 2.5, true, null, {"k": ""}], "e": {}, "n_unencrypted": 1.0}`, nil},
		{"a.env", "# about\nUSER=admin\nPASSWORD=\"a=b c\"\nLINES=a\\nb\n", nil},
		{"a.ini", "[db]\n; about\nuser = admin\npassword = hunter2\n", nil},
		{"a.key", "\x00\xff\xfe binary\r\n", nil},
	} {
		encrypted := key.Encrypt(tt.name, tt.content, tt.flags...)
		want := key.Decrypt(tt.name, encrypted)
		for _, saved := range []string{encrypted, strings.ReplaceAll(encrypted, "\n", "\r\n")} {
			if got, err := decrypt(t, keys, tt.name, saved); got != want {
				t.Errorf("%s gives %v\n%s\nwant\n%s", tt.name, err, got, want)
			}
		}
	}
}

func TestChangedFileIsRefused(t *testing.T) {
	t.Parallel()
	key := sopstest.NewKey(t)
	keys := keysOf(map[string]string{"a.agekey": key.String()})
	encrypted := key.Encrypt("a.yaml", "name: web\na: one\nb: two\n", "--encrypted-regex", "^[ab]$")
	lines := strings.SplitAfter(encrypted, "\n")
	for name, changed := range map[string]string{
		"a plain value":   strings.Replace(encrypted, "name: web", "name: other", 1),
		"a value removed": strings.Replace(encrypted, lines[1], "", 1),
		"a value moved":   strings.Replace(encrypted, "\na: ", "\nc: ", 1),
		"a value added":   "more: text\n" + encrypted,
		"a document":      encrypted + "---\nmore: text\n",
		"an alias":        strings.Replace(encrypted, "name: web", "name: &n web\ncopy: *n", 1),
		"its time":        strings.Replace(encrypted, `lastmodified: "20`, `lastmodified: "19`, 1),
	} {
		if _, err := decrypt(t, keys, "a.yaml", changed); err == nil || !strings.Contains(err.Error(), "MAC does not match") {
			t.Errorf("with %s: %v", name, err)
		}
	}
	rule := "creation_rules: [{age: " + key.Public() + ", encrypted_regex: ^a$, mac_only_encrypted: true}]"
	lenient := sopstest.Run(t, map[string]string{".sops.yaml": rule, "a.yaml": "name: web\na: one\n"}, "encrypt", "a.yaml")
	if got, err := decrypt(t, keys, "a.yaml", strings.Replace(lenient, "name: web", "name: other", 1)); got != "name: other\na: one\n" {
		t.Errorf("with mac_only_encrypted: %q, %v", got, err)
	}
}

func TestKeysServeTheirProjectAndTheirGroup(t *testing.T) {
	t.Parallel()
	first, second, third := sopstest.NewKey(t), sopstest.NewKey(t), sopstest.NewKey(t)
	rule := fmt.Sprintf("creation_rules: [{shamir_threshold: 2, key_groups: [{age: [%s]}, {age: [%s]}, {age: [%s]}]}]", first.Public(), second.Public(), third.Public())
	for _, name := range []string{"a.yaml", "a.env"} {
		content := map[string]string{"a.yaml": "a: one\n", "a.env": "a=one\n"}[name]
		shared := sopstest.Run(t, map[string]string{".sops.yaml": rule, name: content}, "encrypt", name)
		for project, opens := range map[string]bool{"shop": true, "other": false, " ": false} {
			got, err := decrypt(t, keysOf(map[string]string{"a.agekey": first.String()}, map[string]string{"a.agekey": third.String(), "project": project}), name, shared)
			if opens && got != content || !opens && (err == nil || !strings.Contains(err.Error(), second.Public()+", age "+third.Public())) {
				t.Errorf("%s with a key of project %q: %q, %v", name, project, got, err)
			}
		}
	}
}

func TestPGP(t *testing.T) {
	t.Parallel()
	key, err := openpgp.NewEntity("team", "", "team@example.com", &packet.Config{Algorithm: packet.PubKeyAlgoEdDSA})
	scope.Check(t, err)
	var public, private strings.Builder
	block, err := armor.Encode(&private, openpgp.PrivateKeyType, nil)
	scope.Check(t, errors.Join(err, key.Serialize(&public), key.SerializePrivate(block, nil), block.Close()))
	fingerprint := fmt.Sprintf("%X", key.PrimaryKey.Fingerprint)
	encrypted := sopstest.Run(t, map[string]string{"pubring.gpg": public.String(), "a.yaml": "a: one\n"}, "encrypt", "--pgp", fingerprint, "a.yaml")
	if got, err := decrypt(t, keysOf(map[string]string{"team.asc": private.String()}), "a.yaml", encrypted); got != "a: one\n" {
		t.Errorf("got %q, %v", got, err)
	}
	broken := keysOf(map[string]string{"team.asc": "SECRET text", "team.agekey": "AGE-SECRET-KEY-1SECRET"})
	if _, err := decrypt(t, broken, "a.yaml", encrypted); err == nil || !strings.Contains(err.Error(), "PGP "+fingerprint) {
		t.Errorf("with no key: %v", err)
	}
	if len(broken.Problems) != 1 || !strings.Contains(broken.Problems[0], "sops Secret keys-0: team.agekey") || strings.Contains(broken.Problems[0], "1SECRET") {
		t.Errorf("the problems are %q", broken.Problems)
	}
}

func TestCloudKeyServesOnlyWhereItIsListed(t *testing.T) {
	t.Parallel()
	const arn, vault = "arn:aws:kms:eu-west-1:1:key/a", "https://a.vault.azure.net/keys/b"
	listed := keysOf(map[string]string{"a.kms": arn + "\n" + vault, "project": "shop"}).SOPSKeys
	for _, tt := range []struct {
		holder
		sops.Recipient
		want bool
	}{
		{holder{nil, "other"}, sops.Recipient{Service: sops.AWSKMS, ID: arn}, true},
		{holder{listed, "shop"}, sops.Recipient{Service: sops.AWSKMS, ID: arn}, true},
		{holder{listed, "shop"}, sops.Recipient{Service: sops.AzureVault, ID: vault + "/1"}, true},
		{holder{listed, "other"}, sops.Recipient{Service: sops.AWSKMS, ID: arn}, false},
		{holder{listed, "other"}, sops.Recipient{Service: sops.AWSKMS, ID: "arn:aws:kms:eu-west-1:1:alias/a"}, false},
	} {
		if got := tt.mayUse(tt.Recipient); got != tt.want {
			t.Errorf("project %s may use %s: %t", tt.project, tt.ID, got)
		}
	}
}
