package coll

func (k *Call) barrier(t *team) {
	switch b := k.board(t, 0, true); {
	case b != nil:
		k.meet(b)
	case t.hosts != nil:
		k.barrierAcross(t.hosts)
	default:
		for distance := 1; distance < t.size; distance *= 2 {
			k.sendrecv(nil, t.beside(distance), nil, t.beside(-distance))
		}
	}
}
