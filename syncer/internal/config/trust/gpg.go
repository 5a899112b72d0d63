package trust

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/ProtonMail/go-crypto/openpgp/armor"
	"github.com/ProtonMail/go-crypto/openpgp/packet"

	"headway/syncer/api"
	"headway/syncer/model"
)

// ListGPG returns the keys in the data of argocd-gpg-keys-cm that can be read, by ID.
func ListGPG(data map[string]string) (keys []api.GPGKey) {
	for _, id := range slices.Sorted(maps.Keys(data)) {
		found, _ := ReadGPG(data[id])
		keys = append(keys, slices.DeleteFunc(found, func(key api.GPGKey) bool { return key.KeyID != id })...)
	}
	return keys
}

// ReadGPG reads armored keys. Of a private one, it keeps only the public part.
func ReadGPG(text string) (keys []api.GPGKey, err error) {
	const begin = "-----BEGIN "
	for _, block := range strings.Split(text, begin)[1:] {
		entities, err := openpgp.ReadArmoredKeyRing(strings.NewReader(begin + block))
		if err != nil {
			return nil, model.Errorf(model.Invalid, "the key data is not a GPG public key: %w", err)
		}
		for _, entity := range entities {
			key, err := describeGPG(entity)
			if err != nil {
				return nil, err
			}
			keys = append(keys, key)
		}
	}
	if len(keys) == 0 {
		return nil, model.Errorf(model.Invalid, "the key data holds no armored GPG key")
	}
	return keys, nil
}

var algorithms = map[packet.PublicKeyAlgorithm]string{
	packet.PubKeyAlgoRSA: "rsa", packet.PubKeyAlgoDSA: "dsa", packet.PubKeyAlgoECDSA: "ecdsa",
}

func describeGPG(entity *openpgp.Entity) (api.GPGKey, error) {
	public := entity.PrimaryKey
	key := api.GPGKey{KeyID: public.KeyIdString(), Fingerprint: fmt.Sprintf("%X", public.Fingerprint), Trust: "unknown", SubType: "ed25519"}
	if name, sized := algorithms[public.PubKeyAlgo]; sized {
		bits, _ := public.BitLength() // Each of these has one.
		key.SubType = fmt.Sprint(name, bits)
	}
	if identity := entity.PrimaryIdentity(); identity != nil {
		key.Owner = identity.Name
	}
	var text strings.Builder
	armored, err := armor.Encode(&text, openpgp.PublicKeyType, nil)
	if err == nil {
		err = errors.Join(entity.Serialize(armored), armored.Close())
	}
	key.KeyData = text.String() + "\n"
	return key, err
}
