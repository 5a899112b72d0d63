package worker

import (
	"bytes"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"headway/syncer/internal/source"
)

// standInFiles are how files begin that take the place of their content. Passing over one would have its objects pruned.
var standInFiles = []struct {
	start *regexp.Regexp
	cause string
}{
	{regexp.MustCompile(`\A\x00GITCRYPT`), "is encrypted with git-crypt"},
	{regexp.MustCompile(`\A\s*\$ANSIBLE_VAULT;`), "is encrypted with Ansible Vault"},
	{regexp.MustCompile(`\A# STRONGBOX ENCRYPTED RESOURCE`), "is encrypted with Strongbox"},
	{regexp.MustCompile(`\Aversion https://(git-lfs|hawser)\.github\.com/spec/`), "is a Git LFS pointer"},
	{regexp.MustCompile(`\A/annex/objects/`), "is a git-annex pointer"},
	{regexp.MustCompile(`\A(!<symlink>|IntxLNK\x01|XSym\r?\n)`), "is a symbolic link that was saved as a file"},
}

var (
	// encryptedFile is ciphertext that may be meant as a ConfigMap's data, but cannot be a manifest.
	encryptedFile = regexp.MustCompile(`\A\s*(-----BEGIN (AGE ENCRYPTED FILE|PGP MESSAGE)-----|age-encryption\.org/|U2FsdGVk|Salted__|\{\s*"data":\s*"ENC\[)`)
	// linkText is what git writes for a symbolic link where it cannot make one.
	linkText     = regexp.MustCompile(`\A(\.\.[/\\][^\r\n]*[^/\s]|[^\s:]*[./\\][^\s:/]+)\z`)
	controlBytes = regexp.MustCompile(`[\x00-\x08\x0e-\x1a\x1c-\x1f]`)

	versionLine     = regexp.MustCompile(`(?m)^["']?apiVersion["']?:\s*["']?([a-z0-9.-]+/)?v\d`)
	firstKey        = regexp.MustCompile(`\A(\s*(#.*|---.*)?\n)*["']?(apiVersion|kind|metadata)["']?:`)
	objectKeysAtTop = []string{"apiVersion", "kind", "metadata", "spec", "data", "stringData", "type"}
)

// longestHead is as much of a file as says what it is.
const longestHead = 256

// checkContent refuses a file that is not what its name says.
func (t *tree) checkContent(name string, data []byte) error {
	head := bytes.TrimPrefix(data[:min(len(data), longestHead)], []byte("\ufeff"))
	for _, kind := range standInFiles {
		if kind.start.Match(head) {
			return fmt.Errorf("%s %s, so its content cannot be read; commit the content itself, or leave the file out of the app", t.label(name), kind.cause)
		}
	}
	if len(data) >= longestHead || !linkText.Match(head) {
		return nil
	}
	target := path.Join(path.Dir(name), strings.ReplaceAll(string(head), `\`, "/"))
	if found, err := t.stat(target); err == nil && found.Kind != source.Missing && target != name {
		return fmt.Errorf("%s holds only the path of %s, as a symbolic link does that was saved as text on Windows; commit it as a link, with core.symlinks=true",
			t.label(name), t.label(target))
	}
	return nil
}

// isDangling tells a link that leads nowhere from a file that is not there.
func (t *tree) isDangling(name string) bool {
	found, err := t.stat(name)
	if name = path.Clean(name); err != nil || found.Kind != source.Missing || found.Path == name || name == "." {
		return false
	}
	parent, err := t.stat(path.Dir(name))
	return err == nil && (found.Path != path.Join(parent.Path, path.Base(name)) || t.isDangling(path.Dir(name)))
}

// checkNoManifest is for a file in which no object was found. It fails if that may be because the file is damaged.
// first is its first document, if that could be parsed.
func checkNoManifest(file string, text []byte, first any) error {
	if strings.HasPrefix(path.Base(file), "._") || path.Base(file) == "Chart.yaml" {
		return nil // macOS leaves the former beside other files.
	}
	mapping, isMapping := first.(map[string]any)
	_, isText := first.(string)
	isYAML := slices.Contains(manifestExtensions, path.Ext(file))
	var cause string
	switch {
	case encryptedFile.Match(text):
		cause = "it is encrypted"
	case isYAML && controlBytes.Match(text):
		cause = "it is no text, and may be encrypted or damaged"
	case isYAML && isText:
		cause = "it holds plain text, as a file does that was cut short, or a symbolic link that was saved as text"
	case versionLine.Match(text), firstKey.Match(text) && (!isMapping || hasOnlyKeys(mapping, objectKeysAtTop)):
		cause = "it begins as a manifest does, but is not a whole one, and may have been cut short"
	default:
		return nil
	}
	return fmt.Errorf("%s: %s; if the file is no manifest, exclude it, or put %q in a comment", file, cause, skipMarker)
}

func hasOnlyKeys(mapping map[string]any, keys []string) bool {
	for key := range mapping {
		if !slices.Contains(keys, key) {
			return false
		}
	}
	return true
}
