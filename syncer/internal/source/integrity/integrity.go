// Package integrity checks the signatures of commits and tags against the keys that a project accepts.
package integrity

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/ProtonMail/go-crypto/openpgp/armor"
	pgperrors "github.com/ProtonMail/go-crypto/openpgp/errors"
	"github.com/ProtonMail/go-crypto/openpgp/packet"
	"k8s.io/utils/lru"

	"headway/syncer/internal/config/project"
	"headway/syncer/internal/config/settings"
	"headway/syncer/internal/source"
)

const (
	mostProblems = 10
	// seal, in the message of a well-signed commit, vouches for all the history before it.
	seal = "argocd-gpg-seal:"
)

// verdicts spares each comparison the signatures of a whole history. A verdict lasts an hour at most, as keys expire.
var verdicts = lru.New(4096)

// Subject is a revision to check.
type Subject struct {
	Spec source.Spec
	Tree *source.Tree
	// Pinned, unless it is empty, is what was asked for in place of the revision of Spec.
	Pinned string
}

// Problems returns a sentence, in Argo CD's words, for each signature that a policy does not accept.
// An error means that it cannot tell.
func Problems(ctx context.Context, pass *source.Pass, s *settings.Snapshot, policy project.Signing, subject Subject) ([]string, error) {
	commits, isGit := subject.Tree.Objects()
	if !isGit {
		return []string{"Failed verifying files that are not from a commit"}, nil
	}
	commit, keys := subject.Tree.Revision.ID, s.ConfigMap(settings.GPGKeysName)
	tag, tags, err := pass.Tag(ctx, subject.Spec, subject.Tree, subject.Pinned, subject.Spec.Revision)
	if err != nil {
		return nil, err
	}
	question := sha256.Sum256(fmt.Append(nil, commit, tag, policy, keys, time.Now().Unix()/3600))
	if known, ok := verdicts.Get(question); ok {
		problems, _ := known.([]string)
		return problems, nil
	}
	c := checker{allowed: policy.Keys}
	for _, id := range slices.Sorted(maps.Keys(keys)) {
		ring, _ := openpgp.ReadArmoredKeyRing(strings.NewReader(keys[id])) // A signature by it is then by a key that is not in the keyring.
		c.keyring = append(c.keyring, ring...)
	}
	var problems []string
	switch {
	case tag != "":
		problems, err = c.one(tags, tag)
	case !policy.Strict:
		problems, err = c.one(commits, commit)
	}
	if policy.Strict && err == nil {
		var earlier []string
		if commits, err = pass.History(ctx, subject.Tree); err == nil {
			earlier, err = c.history(ctx, commits, commit)
		}
		problems = append(problems, earlier...)
	}
	if err == nil {
		verdicts.Add(question, slices.Clip(problems))
	}
	return problems, err
}

// Refusal is the error of a revision with problems, or nil.
func Refusal(problems []string) error {
	if len(problems) == 0 {
		return nil
	}
	return fmt.Errorf("GIT/GPG: %s. The project accepts only what is signed by one of its keys, which must be in %s too",
		strings.Join(problems, "; GIT/GPG: "), settings.GPGKeysName)
}

type checker struct {
	keyring openpgp.EntityList
	allowed []string
}

func (c checker) one(objects source.Objects, hash string) ([]string, error) {
	signed, err := objects.Read(hash)
	if problem := c.problem(signed); err == nil && problem != "" {
		return []string{problem}, nil
	}
	return nil, err
}

// history checks every commit that no seal vouches for.
func (c checker) history(ctx context.Context, commits source.Objects, head string) ([]string, error) {
	var faulty, sealed []string
	problems := map[string]string{}
	err := walk(ctx, commits, []string{head}, func(commit source.Signed) bool {
		switch problem := c.problem(commit); {
		case problem != "":
			faulty, problems[commit.Name] = append(faulty, commit.Name), problem
		case strings.Contains(strings.ToLower(commit.Message), seal):
			sealed = append(sealed, commit.Parents...)
			return false
		}
		return true
	})
	// A branch that began before a seal leads past it.
	if err == nil && len(faulty) > 0 {
		err = walk(ctx, commits, sealed, func(commit source.Signed) bool { delete(problems, commit.Name); return true })
	}
	var first []string
	for _, hash := range faulty {
		if problem, stands := problems[hash]; stands && len(first) < mostProblems {
			first = append(first, problem)
		}
	}
	return first, err
}

// walk visits each commit once, the nearest first, and goes on to the parents of those for which visit returns true.
func walk(ctx context.Context, commits source.Objects, queue []string, visit func(source.Signed) bool) error {
	for seen := map[string]bool{}; len(queue) > 0; queue = queue[1:] {
		if seen[queue[0]] {
			continue
		}
		seen[queue[0]] = true
		commit, err := commits.Read(queue[0])
		if err = errors.Join(err, ctx.Err()); err != nil {
			return fmt.Errorf("read the commit %s: %w", queue[0], err)
		}
		if visit(commit) {
			queue = append(queue, commit.Parents...)
		}
	}
	return nil
}

func (c checker) problem(signed source.Signed) string {
	fault, id := c.fault(signed)
	if fault == "" {
		return ""
	}
	return fmt.Sprintf("Failed verifying revision %s by '%s': %s (key_id=%s)", signed.Name, signed.Author, fault, id)
}

func (c checker) fault(signed source.Signed) (fault, keyID string) {
	if signed.Signature == "" {
		return "unsigned", ""
	}
	block, err := armor.Decode(strings.NewReader(signed.Signature))
	if err != nil || block.Type != openpgp.SignatureType {
		return "signed, but not with GPG", ""
	}
	var packets bytes.Buffer
	_, _ = packets.ReadFrom(block.Body) // What is cut short does not verify.
	signature, signer, err := openpgp.VerifyDetachedSignature(c.keyring, bytes.NewReader(signed.Payload), bytes.NewReader(packets.Bytes()), nil)
	if signature == nil {
		first, _ := packet.Read(&packets)
		signature, _ = first.(*packet.Signature)
	}
	if signature != nil && signature.IssuerKeyId != nil {
		keyID = fmt.Sprintf("%016X", *signature.IssuerKeyId)
	}
	switch {
	case errors.Is(err, pgperrors.ErrUnknownIssuer):
		return "signed with key not in keyring", keyID
	case errors.Is(err, pgperrors.ErrKeyExpired):
		return "signed with expired key", keyID
	case errors.Is(err, pgperrors.ErrKeyRevoked):
		return "signed with revoked key", keyID
	case errors.Is(err, pgperrors.ErrSignatureExpired):
		return "expired signature", keyID
	case err != nil:
		return "bad signature", keyID
	case !slices.ContainsFunc(c.allowed, func(name string) bool { return names(name, signer, keyID) }):
		return "signed with unallowed key", keyID
	}
	return "", keyID
}

// names reports whether an ID or a fingerprint is that of the signer's primary key, or of the subkey that signed.
func names(name string, signer *openpgp.Entity, signedBy string) bool {
	keys := []*packet.PublicKey{signer.PrimaryKey}
	for _, subkey := range signer.Subkeys {
		if subkey.PublicKey.KeyIdString() == signedBy {
			keys = append(keys, subkey.PublicKey)
		}
	}
	return slices.ContainsFunc(keys, func(key *packet.PublicKey) bool {
		return strings.EqualFold(name, key.KeyIdString()) || strings.EqualFold(name, fmt.Sprintf("%X", key.Fingerprint))
	})
}
