// Package sops reads the files that the sops program writes. It holds no key, and does no I/O.
//
// The program's own library is not used: it brings the clients of every key service, and takes keys from the disk and the environment.
package sops

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/sha512"
	"encoding/base64"
	"errors"
	"fmt"
	"hash"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
)

// File is an encrypted file, or after Decrypt its content.
type File struct {
	format Format
	// documents are mappings, without the key sops.
	documents []*yaml.Node
	metadata  metadata
	// Values are those that Decrypt found encrypted.
	Values []Value
}

// Value is one that was encrypted.
type Value struct {
	// Path has the keys that lead to it, and no list indexes.
	Path []string
	node *yaml.Node
}

// Text is the value as it is written.
func (v Value) Text() string { return v.node.Value }

// IsBool tells true and false from other values.
func (v Value) IsBool() bool { return v.node.ShortTag() == "!!bool" }

// Parse returns nil for a text that sops did not write.
func Parse(text []byte, format Format) (*File, error) {
	if !bytes.Contains(text, []byte("ENC[AES256_GCM,")) || !bytes.Contains(text, []byte("sops")) {
		return nil, nil
	}
	f := &File{format: format, documents: format.read(text)}
	var own *yaml.Node
	for _, document := range f.documents {
		if found := take(document, "sops"); own == nil {
			own = found
		}
	}
	if own == nil || own.Kind != yaml.MappingNode {
		return nil, nil
	}
	if own.Decode(&f.metadata) != nil {
		return nil, errors.New("its sops section is damaged")
	}
	if f.metadata.MAC == "" {
		return nil, nil
	}
	return f, nil
}

// take removes a key from a mapping, and returns its value.
func take(mapping *yaml.Node, key string) *yaml.Node {
	for i := 0; mapping.Kind == yaml.MappingNode && i+1 < len(mapping.Content); i += 2 {
		if value := mapping.Content[i+1]; mapping.Content[i].Value == key {
			mapping.Content = slices.Delete(mapping.Content, i, i+2)
			return value
		}
	}
	return nil
}

var errChanged = errors.New("its MAC does not match, so it was changed after it was encrypted; restore it, or edit it with sops")

// onlyEncryptedPrefix begins the hash of a file with mac_only_encrypted. It is the SHA-256 of "sops".
const onlyEncryptedPrefix = "\x8a\x3f\xd2\xad\x54\xce\x66\x52\x7b\x10\x34\xf3\xd1\x47\xbe\x0b\x0b\x97\x5b\x3b\xf4\x4f\x72\xc6\xfd\xad\xec\x81\x76\xf2\x7d\x69"

// Decrypt replaces each ciphertext, and checks the MAC. After an error the file must not be used.
func (f *File) Decrypt(dataKey []byte) error {
	block, err := aes.NewCipher(dataKey)
	if err != nil {
		return errors.New("its data key is damaged")
	}
	d := &decryption{File: f, block: block, sum: sha512.New()}
	if f.metadata.MACOnlyEncrypted {
		d.sum.Write([]byte(onlyEncryptedPrefix))
	}
	for _, document := range f.documents {
		if err := d.walk(document, nil); err != nil {
			return err
		}
	}
	modified, _ := time.Parse(time.RFC3339, f.metadata.LastModified) // With another time, the MAC does not open.
	if mac, _, ok := d.open(f.metadata.MAC, modified.Format(time.RFC3339)); !ok || mac != fmt.Sprintf("%X", d.sum.Sum(nil)) {
		return errChanged
	}
	return nil
}

type decryption struct {
	*File
	block cipher.Block
	sum   hash.Hash
}

var ciphertext = regexp.MustCompile(`ENC\[AES256_GCM,data:([^,]*),iv:([^,]+),tag:([^,]+),type:(\w+)\]`)

// open decrypts one value, which is bound to its place.
func (d *decryption) open(text, place string) (plain, kind string, ok bool) {
	parts := ciphertext.FindStringSubmatch(text)
	if parts == nil {
		return "", "", false
	}
	data, errData := base64.StdEncoding.DecodeString(parts[1])
	nonce, errNonce := base64.StdEncoding.DecodeString(parts[2])
	tag, errTag := base64.StdEncoding.DecodeString(parts[3])
	gcm, err := cipher.NewGCMWithNonceSize(d.block, len(nonce))
	if errors.Join(errData, errNonce, errTag, err) != nil {
		return "", "", false
	}
	opened, err := gcm.Open(nil, nonce, append(data, tag...), []byte(place))
	return string(opened), parts[4], err == nil
}

func placeOf(path []string) string { return strings.Join(path, ":") + ":" }

// comments are no part of the MAC.
func (d *decryption) comments(node *yaml.Node, path []string) {
	for _, comment := range []*string{&node.HeadComment, &node.LineComment, &node.FootComment} {
		*comment = ciphertext.ReplaceAllStringFunc(*comment, func(text string) string {
			plain, _, _ := d.open(text, placeOf(path))
			return plain
		})
	}
}

func (d *decryption) walk(node *yaml.Node, path []string) error {
	switch node.Kind {
	case yaml.MappingNode:
		d.comments(node, path)
		for i := 0; i+1 < len(node.Content); i += 2 {
			key, value := node.Content[i], node.Content[i+1]
			if d.comments(key, path); value.Kind == yaml.ScalarNode {
				d.comments(value, path)
			}
			if err := d.walk(value, append(slices.Clip(path), key.Value)); err != nil {
				return err
			}
		}
		return nil
	case yaml.SequenceNode:
		return d.list(node, path)
	case yaml.ScalarNode:
		return d.scalar(node, path)
	}
	return errChanged // sops writes no alias.
}

// list turns back into comments the items that stand for them.
func (d *decryption) list(node *yaml.Node, path []string) error {
	var items []*yaml.Node
	comment := ""
	for _, item := range node.Content {
		if plain, kind, ok := d.open(item.Value, placeOf(path)); ok && kind == "comment" {
			comment += "\n#" + plain
			continue
		}
		if err := d.walk(item, path); err != nil {
			return err
		}
		item.HeadComment, comment = strings.TrimSpace(comment+"\n"+item.HeadComment), ""
		items = append(items, item)
	}
	node.Content = items
	return nil
}

func (d *decryption) scalar(node *yaml.Node, path []string) error {
	if !strings.HasPrefix(node.Value, "ENC[AES256_GCM,") {
		if !d.metadata.MACOnlyEncrypted {
			d.sum.Write([]byte(asHashed(node)))
		}
		return nil
	}
	plain, kind, ok := d.open(node.Value, placeOf(path))
	if !ok {
		return errChanged
	}
	d.sum.Write([]byte(plain))
	// Nothing vouches for the type, so it must not make more of a value than one scalar.
	node.Value, node.Tag, node.Style = plain, "", 0
	switch kind {
	case "bool":
		node.Value = strings.ToLower(plain)
	case "int", "float", "time":
	default:
		node.Tag = "!!str"
	}
	d.Values = append(d.Values, Value{path, node})
	return nil
}

// asHashed spells a value that is not encrypted as sops does for the MAC.
func asHashed(node *yaml.Node) string {
	var value any
	_ = node.Decode(&value) // What does not decode is no value to sops either.
	switch value := value.(type) {
	case nil:
		return ""
	case bool:
		return map[bool]string{true: "True", false: "False"}[value]
	case float64:
		return strconv.FormatFloat(value, 'f', -1, 64)
	case time.Time:
		return value.Format(time.RFC3339Nano)
	default:
		return fmt.Sprint(value)
	}
}

// Scramble puts in the value's place another of the same type and shape, which has nothing else in common with it.
func (v Value) Scramble() {
	switch n := v.node; n.ShortTag() {
	case "!!bool":
		n.Value = strconv.FormatBool(!strings.EqualFold(n.Value, "true"))
	case "!!int", "!!float":
		n.Value, n.Tag = map[bool]string{true: "2", false: "1"}[strings.TrimRight(n.Value, ".0") == "1"], ""
	default:
		n.Tag = "!!str"
		if scrambled := strings.Map(nextInClass, n.Value); scrambled != n.Value {
			n.Value = scrambled
		} else {
			n.Value = "x"
		}
	}
}

// nextInClass keeps base64 valid.
func nextInClass(r rune) rune {
	for _, class := range [][2]rune{{'a', 'z'}, {'A', 'Z'}, {'0', '9'}} {
		if r >= class[0] && r <= class[1] {
			return class[0] + (r-class[0]+1)%(class[1]-class[0]+1)
		}
	}
	if r > 0x7f {
		return 'x'
	}
	return r
}
