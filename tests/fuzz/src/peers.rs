//! What members and replicas say to each other.

use weir_engine::{Account, CursorId, Fate, History};
use weir_member::{Frame, Question, wire};

pub fn member(input: &[u8]) {
    let Ok((frames, used)) = wire::decode(input) else { return };
    assert!(used <= input.len());
    let mut again = Vec::new();
    frames.iter().for_each(|frame| wire::encode(frame, &mut again));
    let (decoded, _) = wire::decode(&again).expect("what was decoded can be sent on");
    assert_eq!(decoded.len(), frames.len());
}

pub fn example_member() -> Vec<u8> {
    let returned = [(2, Fate::Returned(History::default()))].into();
    let claim = Question::Claim { namespace: "shop".into(), container: "billing".into(), sole: true };
    let frames = [
        Frame::Account(Account { arrived: 3, borrowed: vec![1], returned }),
        Frame::MirrorCredit { mirror: CursorId(4), credit: 16 },
        Frame::Ask(1, Box::new(claim)),
    ];
    let mut bytes = Vec::new();
    frames.iter().for_each(|frame| wire::encode(frame, &mut bytes));
    bytes
}

pub fn replica(input: &[u8]) {
    weir_replica::is_frame(input);
}

/// An append from the elected leader of term 1, of one entry with two bytes.
pub fn example_replica() -> Vec<u8> {
    let append = vec![0, 1, 1, 1, 0, 0, 1, 0, 1, 1, 2, 7, 7];
    assert!(weir_replica::is_frame(&append));
    append
}
