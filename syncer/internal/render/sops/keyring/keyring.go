// Package keyring opens the data keys of SOPS files with the keys that a project may use. It runs in the main process,
// so a render process sees only the data keys of the files that it reads.
package keyring

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"filippo.io/age"
	agearmor "filippo.io/age/armor"
	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/ProtonMail/go-crypto/openpgp/armor"
	"golang.org/x/sync/singleflight"
	"k8s.io/utils/lru"

	"headway/syncer/internal/config/settings"
	"headway/syncer/internal/credentials/cloud"
	"headway/syncer/internal/render/sops"
)

const (
	mostRecipients = 500
	largestKey     = 1024
	openTimeout    = 30 * time.Second
	// retryAfter is how long a failure stands, as a cloud may be behind it.
	retryAfter = 15 * time.Second
)

// Keyring remembers what it has opened, so an app at rest costs no call to a cloud. It is safe for concurrent use.
type Keyring struct {
	opened  *lru.Cache
	opening singleflight.Group
}

// New returns an empty Keyring.
func New() *Keyring { return &Keyring{opened: lru.New(20_000)} }

// Opened is a data key, or why there is none.
type Opened struct {
	Key []byte
	Err error
	at  time.Time
}

// Open takes a sops.Envelope as JSON. It fails only when ctx ends, and the work then goes on.
func (k *Keyring) Open(ctx context.Context, all []settings.SOPSKeys, project, envelope string) (Opened, error) {
	question := fmt.Appendf(nil, "%q %s", project, envelope)
	for _, keys := range all {
		question = append(question, keys.Digest...)
	}
	id := fmt.Sprintf("%x", sha256.Sum256(question))
	cached, _ := k.opened.Get(id)
	if known, ok := cached.(Opened); ok && (known.Err == nil || time.Since(known.at) < retryAfter) {
		return known, nil
	}
	select {
	case done := <-k.opening.DoChan(id, func() (any, error) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), openTimeout)
		defer cancel()
		key, err := holder{all, project}.dataKey(ctx, envelope)
		opened := Opened{key, err, time.Now()}
		k.opened.Add(id, opened)
		return opened, nil
	}):
		opened, _ := done.Val.(Opened)
		return opened, nil
	case <-ctx.Done():
		return Opened{}, ctx.Err()
	}
}

// holder is a project, among the keys of all.
type holder struct {
	all     []settings.SOPSKeys
	project string
}

func (h holder) serves(keys settings.SOPSKeys) bool {
	return keys.Project == "" || keys.Project == h.project
}

var errNoKey = errors.New("no key fits")

func (h holder) dataKey(ctx context.Context, text string) ([]byte, error) {
	var envelope sops.Envelope
	if json.Unmarshal([]byte(text), &envelope) != nil || len(slices.Concat(envelope.Groups...)) > mostRecipients {
		return nil, fmt.Errorf("it has more than %d recipients", mostRecipients)
	}
	var shares [][]byte
	var closed []string
	for _, group := range envelope.Groups {
		share, tried := h.share(ctx, group)
		if share == nil {
			closed = append(closed, tried...)
		} else if shares = append(shares, share); len(shares) >= envelope.Threshold {
			return envelope.DataKey(shares)
		}
	}
	return nil, fmt.Errorf("project %s has no key that opens it. It is encrypted with SOPS for %s. Put an age or PGP key in a Secret with the label %s: %s",
		h.project, strings.Join(closed, ", "), settings.LabelOwnSecretType, settings.TypeSOPS)
}

// share returns what one of a group's recipients holds, or else names them all.
func (h holder) share(ctx context.Context, group []sops.Recipient) (share []byte, tried []string) {
	for _, r := range group {
		share, err := h.open(ctx, r)
		if err == nil {
			return share, nil
		}
		if tried = append(tried, r.String()); !errors.Is(err, errNoKey) {
			tried[len(tried)-1] += fmt.Sprintf(" (%v)", err)
		}
	}
	return nil, tried
}

func (h holder) open(ctx context.Context, r sops.Recipient) ([]byte, error) {
	if r.Service == sops.Age || r.Service == sops.PGP {
		for _, keys := range h.all {
			if !h.serves(keys) {
				continue
			}
			if share, err := openLocally(keys, r); err == nil {
				return share, nil
			}
		}
		return nil, errNoKey
	}
	if !h.mayUse(r) {
		return nil, errors.New("it is another project's")
	}
	encrypted, _ := base64.StdEncoding.DecodeString(r.Encrypted) // The cloud refuses what is damaged.
	switch r.Service {
	case sops.AWSKMS:
		return cloud.AWS{Profile: r.Profile, Role: r.Role}.Decrypt(ctx, r.ID, encrypted, r.Context)
	case sops.GoogleKMS:
		return cloud.Google{}.Decrypt(ctx, r.ID, encrypted)
	case sops.AzureVault:
		return cloud.Azure{}.Decrypt(ctx, r.ID, r.Encrypted)
	}
	return nil, errors.New("not supported")
}

// mayUse lets every project use the clouds' keys until a Secret lists some. From then on a key serves only where it is listed,
// as one key can be spelled in many ways.
func (h holder) mayUse(r sops.Recipient) bool {
	listed := false
	for _, keys := range h.all {
		if listed = listed || len(keys.KMS) > 0; h.serves(keys) && slices.ContainsFunc(keys.KMS, func(name string) bool {
			return name == r.ID || r.Service == sops.AzureVault && name == r.ID[:strings.LastIndex(r.ID, "/")]
		}) {
			return true
		}
	}
	return !listed
}

func openLocally(keys settings.SOPSKeys, r sops.Recipient) ([]byte, error) {
	if r.Service == sops.Age {
		plain, err := age.Decrypt(agearmor.NewReader(strings.NewReader(r.Encrypted)), keys.Age...)
		if err != nil {
			return nil, err
		}
		return io.ReadAll(io.LimitReader(plain, largestKey))
	}
	block, err := armor.Decode(strings.NewReader(r.Encrypted))
	if err != nil {
		return nil, err
	}
	message, err := openpgp.ReadMessage(block.Body, keys.PGP, nil, nil)
	if err != nil {
		return nil, err
	}
	return io.ReadAll(io.LimitReader(message.UnverifiedBody, largestKey))
}
