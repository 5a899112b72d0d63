package sops

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
	"gopkg.in/ini.v1"
)

// Format is how a file is written. sops goes by the extension of its name.
type Format uint8

// The formats. Binary is any other content, as the one value of a JSON file.
const (
	Binary Format = iota
	YAML
	JSON
	Dotenv
	INI
)

// FormatOf returns that of a file's name.
func FormatOf(name string) Format {
	return map[string]Format{".yaml": YAML, ".yml": YAML, ".json": JSON, ".env": Dotenv, ".ini": INI}[path.Ext(name)]
}

// read returns nothing for a text that is not in the format.
func (f Format) read(text []byte) []*yaml.Node {
	switch f {
	case Dotenv:
		return readDotenv(string(text))
	case INI:
		return readINI(text)
	}
	documents, _ := readYAML(text)
	return documents
}

func readYAML(text []byte) (documents []*yaml.Node, err error) {
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return documents, nil
		} else if err != nil {
			return nil, err
		}
		if content := document.Content[0]; content.ShortTag() != "!!null" {
			content.HeadComment = strings.TrimSpace(document.HeadComment + "\n" + content.HeadComment)
			documents = append(documents, content)
		}
	}
}

func stringNode(text string) *yaml.Node {
	return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: text}
}

// entry returns the value of a key, which it adds if the mapping lacks it.
func entry(mapping *yaml.Node, key string) *yaml.Node {
	for i := 0; i+1 < len(mapping.Content); i += 2 {
		if mapping.Content[i].Value == key {
			return mapping.Content[i+1]
		}
	}
	mapping.Kind, mapping.Content = yaml.MappingNode, append(mapping.Content, stringNode(key), &yaml.Node{})
	return mapping.Content[len(mapping.Content)-1]
}

// unflatten sets a value of the metadata by a name such as age__list_0__map_enc.
func unflatten(metadata *yaml.Node, name, value string) {
	at := metadata
	for step := range strings.SplitSeq(name, "__") {
		digits, isItem := strings.CutPrefix(step, "list_")
		index, err := strconv.ParseUint(digits, 10, 8)
		if !isItem || err != nil {
			at = entry(at, strings.TrimPrefix(step, "map_"))
			continue
		}
		for at.Kind = yaml.SequenceNode; len(at.Content) <= int(index); {
			at.Content = append(at.Content, &yaml.Node{})
		}
		at = at.Content[index]
	}
	*at = yaml.Node{Kind: yaml.ScalarNode, Value: strings.ReplaceAll(value, `\n`, "\n")}
}

func readDotenv(text string) []*yaml.Node {
	top, metadata, comment := &yaml.Node{Kind: yaml.MappingNode}, &yaml.Node{}, ""
	for line := range strings.Lines(text) {
		line = strings.TrimRight(line, "\r\n")
		name, value, isPair := strings.Cut(line, "=")
		switch own, isOwn := strings.CutPrefix(name, "sops_"); {
		case strings.HasPrefix(line, "#"):
			comment += line + "\n"
		case isOwn:
			unflatten(metadata, own, value)
		case isPair:
			key := stringNode(name)
			key.HeadComment, comment = comment, ""
			top.Content = append(top.Content, key, stringNode(strings.ReplaceAll(value, `\n`, "\n")))
		}
	}
	top.FootComment, top.Content = comment, append(top.Content, stringNode("sops"), metadata)
	return []*yaml.Node{top}
}

func readINI(text []byte) []*yaml.Node {
	file, err := ini.LoadSources(ini.LoadOptions{AllowNonUniqueSections: true}, text)
	if err != nil {
		return nil
	}
	top := &yaml.Node{Kind: yaml.MappingNode}
	for _, section := range file.Sections() {
		keys := &yaml.Node{Kind: yaml.MappingNode, HeadComment: section.Comment}
		for _, key := range section.Keys() {
			if section.Name() == "sops" {
				unflatten(keys, key.Name(), key.Value())
				continue
			}
			name := stringNode(key.Name())
			name.HeadComment, keys.Content = key.Comment, append(keys.Content, name, stringNode(key.Value()))
		}
		top.Content = append(top.Content, stringNode(section.Name()), keys)
	}
	return []*yaml.Node{top}
}

// pairs yields the keys and values of a mapping.
func pairs(mapping *yaml.Node) func(func(key, value *yaml.Node) bool) {
	return func(yield func(key, value *yaml.Node) bool) {
		for i := 0; i+1 < len(mapping.Content) && yield(mapping.Content[i], mapping.Content[i+1]); {
			i += 2
		}
	}
}

// scalars visits the values below a node.
func scalars(node *yaml.Node, path []string, visit func(Value)) {
	switch node.Kind {
	case yaml.ScalarNode:
		visit(Value{path, node})
	case yaml.MappingNode:
		for key, value := range pairs(node) {
			scalars(value, append(slices.Clip(path), key.Value), visit)
		}
	default:
		for _, item := range node.Content {
			scalars(item, path, visit)
		}
	}
}

// Unwrap reads the content of a decrypted Binary file as YAML, all of whose values were encrypted. It leaves any other as it is.
func (f *File) Unwrap() (err error) {
	if f.format != Binary {
		return nil
	}
	if f.documents, err = readYAML([]byte(entry(f.documents[0], "data").Value)); err != nil {
		return errors.New("what it holds is not YAML") // The parser's message can quote it.
	}
	f.format, f.Values = YAML, nil
	for _, document := range f.documents {
		scalars(document, nil, func(v Value) {
			if v.node.ShortTag() != "!!null" {
				f.Values = append(f.Values, v)
			}
		})
	}
	return nil
}

// YAML returns the documents for a parser. Each string that was encrypted is in quotes, so every version of YAML reads it alike.
func (f *File) YAML() ([]byte, error) {
	for _, v := range f.Values {
		if v.node.ShortTag() == "!!str" {
			v.node.Style = yaml.DoubleQuotedStyle
		}
	}
	return f.encode()
}

func (f *File) encode() ([]byte, error) {
	var out bytes.Buffer
	for i, document := range f.documents {
		if i > 0 {
			out.WriteString("---\n")
		}
		encoder := yaml.NewEncoder(&out)
		if errors.Join(encoder.Encode(document), encoder.Close()) != nil {
			return nil, errors.New("a value in it cannot be written as YAML")
		}
	}
	return out.Bytes(), nil
}

// Text returns what "sops decrypt" prints.
func (f *File) Text() ([]byte, error) {
	var out bytes.Buffer
	switch top := f.documents[0]; f.format {
	case Binary:
		return []byte(entry(top, "data").Value), nil
	case JSON:
		err := json.Indent(&out, appendJSON(nil, top), "", "\t")
		return append(out.Bytes(), '\n'), err
	case Dotenv:
		for key, value := range pairs(top) {
			fmt.Fprintf(&out, "%s%s=%s\n", key.HeadComment, key.Value, strings.ReplaceAll(value.Value, "\n", `\n`))
		}
		return append(out.Bytes(), top.FootComment...), nil
	case INI:
		err := writeINI(&out, top)
		return out.Bytes(), err
	}
	for _, v := range f.Values {
		var styled yaml.Node
		if v.node.ShortTag() == "!!str" && utf8.ValidString(v.Text()) && styled.Encode(v.Text()) == nil {
			v.node.Style = styled.Style
		}
	}
	return f.encode()
}

// appendJSON keeps the order of keys.
func appendJSON(out []byte, node *yaml.Node) []byte {
	if node.Kind == yaml.ScalarNode {
		var value any
		_ = node.Decode(&value)        // A scalar always decodes.
		text, _ := json.Marshal(value) // json.Indent refuses the gap.
		return append(out, text...)
	}
	brackets, separators := "[]", ",,"
	if node.Kind == yaml.MappingNode {
		brackets, separators = "{}", ",:"
	}
	out = append(out, brackets[0])
	for i, item := range node.Content {
		if i > 0 {
			out = append(out, separators[i%2])
		}
		out = appendJSON(out, item)
	}
	return append(out, brackets[1])
}

func writeINI(out io.Writer, top *yaml.Node) error {
	file := ini.Empty(ini.LoadOptions{AllowNonUniqueSections: true})
	file.DeleteSection(ini.DefaultSection)
	for name, keys := range pairs(top) {
		section, err := file.NewSection(name.Value)
		if err != nil {
			return err
		}
		section.Comment = keys.HeadComment
		for name, value := range pairs(keys) {
			key, err := section.NewKey(name.Value, value.Value)
			if err != nil {
				return err
			}
			key.Comment = name.HeadComment
		}
	}
	_, err := file.WriteTo(out)
	return err
}
