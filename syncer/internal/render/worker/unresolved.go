package worker

import (
	"encoding/base64"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"headway/syncer/internal/kube/fields"
	"headway/syncer/internal/kube/manifest"
)

// annotationLiteral marks an object whose ciphertext or placeholders are meant to reach the cluster as they are.
const annotationLiteral = "headway/literal-values"

// marker is text that a tool outside Headway should have replaced with a secret.
type marker struct {
	name string
	// hint is in every match, and spares most text the pattern.
	hint    string
	pattern *regexp.Regexp
	// secretOnly is for ciphertext that programs also read from a ConfigMap, and decrypt themselves.
	secretOnly bool
}

var (
	sopsMarker = marker{name: "SOPS ciphertext", hint: "ENC[AES", pattern: regexp.MustCompile(`ENC\[AES256_GCM,data:[^\]\s]*\]|\A\s*ENC\[AES256_GCM,[^\]]*\]\s*\z`)}
	markers    = []marker{
		sopsMarker,
		{name: "eyaml ciphertext", hint: "ENC[", pattern: regexp.MustCompile(`ENC\[(PKCS7|GPG|KMS),[\w+/=\s]+\]`)},
		{name: "a placeholder of argocd-vault-plugin", hint: "<path:", pattern: regexp.MustCompile(`<path:[^#<>\n]+#[^<>\n]+>`)},
		{name: "a placeholder of argocd-secret-replacer", hint: "<secret:", pattern: regexp.MustCompile(`<secret:[\w./~-]+(\|\w+)+>|\A<secret:[\w./~-]+>\z`)},
		{name: "a reference for vals", hint: "ref+", pattern: regexp.MustCompile(`\b(secret)?ref\+[a-z0-9]+://\S+`)},
		{name: "git-crypt ciphertext", hint: "\x00GITCRYPT", pattern: regexp.MustCompile(`\A\x00GITCRYPT`)},
		{name: "Strongbox ciphertext", hint: "# STRONGBOX", pattern: regexp.MustCompile(`\A# STRONGBOX ENCRYPTED RESOURCE`)},
		{name: "a Git LFS pointer", hint: "git-lfs", pattern: regexp.MustCompile(`\Aversion https://git-lfs\.github\.com/spec/v1\s+oid `)},
		{name: "Ansible Vault ciphertext", hint: "$ANSIBLE_VAULT", pattern: regexp.MustCompile(`\$ANSIBLE_VAULT;\d\.\d;AES256\S*\s+[0-9a-f]+`)},
		{name: "age ciphertext", hint: "AGE ENC", pattern: regexp.MustCompile(`\A\s*-----BEGIN AGE ENCRYPTED FILE-----`), secretOnly: true},
		{name: "age ciphertext", hint: "age-encryption", pattern: regexp.MustCompile(`\Aage-encryption\.org/v1\n`), secretOnly: true},
		{name: "PGP ciphertext", hint: "PGP MESSAGE", pattern: regexp.MustCompile(`\A\s*-----BEGIN PGP MESSAGE-----`), secretOnly: true},
	}
	// keyMarker counts only in an object whose annotation names the path that the key is in.
	keyMarker = marker{name: "a placeholder of argocd-vault-plugin", hint: "<", pattern: regexp.MustCompile(`<[\w.-]+( *\|[^<>\n]+)?>`)}

	// resolvedKinds are resolved in the cluster, or only carry text for something else to render.
	resolvedKinds = regexp.MustCompile(`(?i)sops|sealed|encrypted|^ValsSecret$|^(Application|ApplicationSet|CustomResourceDefinition)$`)

	documentKey = regexp.MustCompile(`(?i)readme|\.(md|markdown|rst|adoc|html?)$|(^|[/._-])(description|docs?|notes?|help|usage|examples?)(\.txt)?$`)
	// mentionStart is what comes before a marker in a comment, in inline code, or in a command that prints or searches for it.
	mentionStart = regexp.MustCompile("^\\s*(#|//|;|-- )|\\s#\\s|`$|\\b(echo|printf?|e?grep|sed|awk|case)\\b|\\[\\[ ")
	plainWord    = regexp.MustCompile(`^[A-Za-z][a-z]*[.,]?$`)
	sopsFile     = regexp.MustCompile(`(?m)^sops:\s*$|"sops":\s*\{|^sops_mac=`)
	base64Run    = regexp.MustCompile(`[A-Za-z0-9+/]{16,}={0,2}`)
	// unescape undoes what toJson, urlquery and html do to a placeholder.
	unescape = strings.NewReplacer(`\u003c`, "<", `\u003e`, ">", "%3Cpath%3A", "<path:", "%23", "#", "%3E", ">", "&lt;path:", "<path:", "&gt;", ">")
)

// proseWords is how many plain words make a line a sentence rather than a setting.
const proseWords = 3

func holdsCiphertextOnPurpose(obj *unstructured.Unstructured) bool {
	annotations := fields.Map(obj.Object, "metadata", "annotations")
	return annotations[annotationLiteral] == "true" || annotations["avp.kubernetes.io/ignore"] == "true" ||
		strings.Contains(obj.GroupVersionKind().Group, ".") && resolvedKinds.MatchString(obj.GetKind())
}

// checkResolved refuses an object in which ciphertext or a placeholder stands where its secret belongs.
func checkResolved(obj *unstructured.Unstructured) error {
	if holdsCiphertextOnPurpose(obj) {
		return nil
	}
	s := markerSearch{markers: markers, inSecret: obj.GetKind() == "Secret"}
	if fields.Map(obj.Object, "metadata", "annotations")["avp.kubernetes.io/path"] != nil {
		s.markers = append(slices.Clip(markers), keyMarker)
	}
	pointer, name := s.first(obj.Object)
	if name == "" {
		return nil
	}
	subject := manifest.RefOf(obj).Short()
	if strings.Contains(subject, "ENC[") {
		subject = "the object"
	}
	return fmt.Errorf("%s has %s at %s, which nothing has resolved and which would replace the real value. "+
		"Have an operator in the cluster provide the secret, or, if the text is meant as it is, annotate the object with %s: \"true\"",
		subject, name, pointer, annotationLiteral)
}

// checkValuesDecrypted refuses encrypted values even if no object shows them: a template may have hashed one, or taken it for true.
func checkValuesDecrypted(values map[string]any, objects []object) error {
	pointer, name := markerSearch{markers: []marker{sopsMarker}}.first(values)
	if name == "" || slices.ContainsFunc(objects, func(obj object) bool {
		return obj.GetKind() != "CustomResourceDefinition" && holdsCiphertextOnPurpose(obj.Unstructured)
	}) {
		return nil
	}
	return fmt.Errorf("the chart's values have %s at %s, which nothing has decrypted. Only the files in helm.valueFiles are", name, pointer)
}

type markerSearch struct {
	markers  []marker
	inSecret bool
}

// first returns the lowest JSON pointer at which a marker is used, so that the message is the same each time.
func (s markerSearch) first(content map[string]any) (pointer, name string) {
	fields.Walk(content, func(path fields.Path, value any) {
		text, ok := value.(string)
		if !ok {
			return
		}
		key, _ := path[len(path)-1].(string)
		if found := s.inValue(key, text); found != "" && (name == "" || path.Pointer() < pointer) {
			pointer, name = path.Pointer(), found
		}
	})
	return pointer, name
}

func (s markerSearch) inValue(key, text string) string {
	if name := s.inText(key, text); name != "" {
		return name
	}
	decoded, err := base64.StdEncoding.DecodeString(text)
	if err == nil {
		text = string(decoded)
		if name := s.inText(key, text); name != "" {
			return name
		}
	}
	if !s.inSecret {
		return ""
	}
	// A Docker config has its password in base64 once more.
	for _, run := range base64Run.FindAllString(text, -1) {
		decoded, _ := base64.StdEncoding.DecodeString(run)
		if name := s.inText(key, string(decoded)); name != "" {
			return name
		}
	}
	return ""
}

func (s markerSearch) inText(key, text string) string {
	if strings.Contains(text, `\u003c`) || strings.Contains(text, "%3Cpath") || strings.Contains(text, "&lt;path") {
		text = unescape.Replace(text)
	}
	for _, m := range s.markers {
		if !strings.Contains(text, m.hint) || m.secretOnly && !s.inSecret {
			continue
		}
		// A whole SOPS file outside a Secret is there for a pod to decrypt.
		if m.name == sopsMarker.name && !s.inSecret && sopsFile.MatchString(text) {
			continue
		}
		for _, at := range m.pattern.FindAllStringIndex(text, -1) {
			if !s.isMention(key, text[:at[0]], text[at[0]:at[1]], text[at[1]:]) {
				return m.name
			}
		}
	}
	return ""
}

// isMention tells text about a marker from a marker that stands for a value.
func (s markerSearch) isMention(key, before, match, after string) bool {
	if strings.TrimSpace(before) == "" && (strings.TrimSpace(after) == "" || !documentKey.MatchString(key)) {
		return false
	}
	before = before[strings.LastIndexByte(before, '\n')+1:]
	after, _, _ = strings.Cut(after, "\n")
	if documentKey.MatchString(key) || mentionStart.MatchString(before) || strings.Contains(match, "...") || strings.Contains(match, "…") {
		return true
	}
	words := slices.DeleteFunc(strings.Fields(before+" "+after), func(word string) bool { return !plainWord.MatchString(word) })
	return !s.inSecret && len(words) >= proseWords
}
