# The cases that do not apply to iWARP. Those in iwarp_test.cpp show what holds there instead.
set(not_on_iwarp
  # RC only, and so no address handles.
  Uc.* Ud.* *Xrc.* Multicast.* CmDatagram.* Builder.SendsDatagrams Trio.Datagrams*
  Device.MakesAddressHandles* CmBind.PortSpacesAreSeparate
  # No SEND with immediate data, and no atomic write.
  RcSend.CarriesImmediateData Builder.TakesDataInEveryForm Builder.AnAtomicWrite*
  ExtendedCq.GivesEachField*
  # Only rdma_cm connects, so there are no states to walk, and no GID or PSN to get wrong. It also
  # keeps the device open.
  QpState.* QpLife.* NoAnswer.* RcSend.IsRetriedUntil* OneProcess.TwoContexts* Fork.ChildOpens*
  Close.AfterTraffic* Close.FreesObjects* Reused.*
  # Access flags are ignored, and read depths are agreed at the start.
  InvalidRequest.WhenTheQueuePairLacks* InvalidRequest.WhenTheResponderAllowsNoReads
  Revoke.ByChangingTheQueuePairsRights
  # No message waits for a receive.
  RcSend.WaitsAsLong* OneSided.DoesNotOvertake* Srq.ThatIsEmpty* Mistake.NoReceive*
  Posting.InlineDataNeedsNoKey* Revoke.ASourceIsNotRead*
  # TCP does the retrying, and a connection closes with its peer.
  Killed.* *OnOneHost.* Exec.* BusyNeighbours.*
  # A refusal is a Terminate, and immediate data comes after its WRITE.
  RefusedMessage.*
  # Its start-up carries no vendor options.
  CmOptions.*
  # A WRITE does not carry its whole length.
  RemoteAccess.PastTheEnd*
  # The handshake is MPA's: other sizes of private data, other statuses, no TIMEWAIT_EXIT.
  CmConnect.CarriesPrivateData* CmConnect.PadsShort* CmConnect.PassesParameters*
  CmConnect.WorksWithQueuePairsMadeElsewhere CmRefuse.* CmDisconnect.TellsBothSides*
  CmDisconnect.ByBothSides* CmKilled.*
  # A call that is given up stays open until its answer.
  Unaccepted.IdHearsNothingOfAClientThatGivesUp
  # Each connection is a socket.
  CmConnect.AThousandTimesNeedsFewDescriptors FormerClients.OfPlainVerbs*)
